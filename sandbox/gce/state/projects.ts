import { notFound } from "../http/errors.ts";
import { Project, type ProjectSpec } from "./project.ts";

export interface ProjectFinder {
  find(idOrNumber: string): Project | undefined;
}

export class Projects {
  readonly all = new Set<Project>();
  /** The project meant wherever none is named. */
  readonly main: Project;
  #nextNumber = 481_516_234_200;

  constructor(main: ProjectSpec) {
    this.main = this.add(main);
  }

  add(spec: ProjectSpec): Project {
    if (this.find(spec.id)) throw new Error(`Project ${spec.id} already exists`);
    const project = new Project({ ...spec, number: spec.number ?? String(this.#nextNumber++) });
    this.all.add(project);
    return project;
  }

  find(idOrNumber: string): Project | undefined {
    return [...this.all].find(({ id, number }) => id === idOrNumber || number === idOrNumber);
  }

  /** Throws Compute's 404 for a project. */
  require(idOrNumber: string = this.main.id): Project {
    const project = this.find(idOrNumber);
    if (!project) throw notFound(`projects/${idOrNumber}`);
    return project;
  }
}
