import type { Logger } from "../runtime/runtime.ts";
import type { Compute } from "./compute.ts";
import { ignoring } from "./errors.ts";
import { readMetadataText } from "./metadata.ts";
import { isProjectNumber, projectPath } from "./names.ts";

/** Turns project numbers into ids, so that one project has one name. */
export class ProjectIds {
  private readonly ids = new Map<string, string>();

  constructor(
    private readonly compute: Compute,
    private readonly log: Logger,
  ) {}

  /** Undefined for a number that `resolve` has not been asked about yet. */
  known(project: string): string | undefined {
    return isProjectNumber(project) ? this.ids.get(project) : project;
  }

  /** A number that we may not look up stays a number. Any other failure throws. */
  async resolve(project: string, signal: AbortSignal): Promise<string> {
    const known = this.known(project);
    if (known !== undefined) return known;
    const fromApi = await this.fromApi(project, signal).catch(async (error: unknown) => {
      // The controller's own Node must come up even while Compute is unreachable.
      return (await fromMetadata(project, signal)) ?? Promise.reject(error);
    });
    const id = fromApi ?? (await fromMetadata(project, signal));
    if (id === undefined) {
      this.log.warn({ project }, "This project number has no id that we can read; grant compute.projects.get");
    }
    this.ids.set(project, id ?? project);
    return id ?? project;
  }

  private async fromApi(number: string, signal: AbortSignal): Promise<string | undefined> {
    const project = this.compute.get<{ name?: string }>(projectPath(number), { fields: "name" }, signal);
    return (await project.catch(ignoring("denied", "unresolved")))?.name;
  }
}

async function fromMetadata(number: string, signal: AbortSignal): Promise<string | undefined> {
  try {
    const ours = number === (await readMetadataText("project/numeric-project-id", signal));
    return ours ? await readMetadataText("project/project-id", signal) : undefined;
  } catch {
    signal.throwIfAborted();
    return undefined;
  }
}
