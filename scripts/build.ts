import { join } from "node:path";
import { bundle, withoutDemo } from "./bundle.ts";

await bundle(join(import.meta.dirname, "../dist"), process.argv.includes("--without-demo") ? [withoutDemo] : []);
