// The bundler loads these files as text.
declare module "*.proto" {
  const text: string;
  export default text;
}
