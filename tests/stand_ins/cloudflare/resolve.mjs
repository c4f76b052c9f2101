// A module hook that supplies the runtime's built-in module.

const SOURCE = `
  class Bound { constructor(ctx, env) { this.ctx = ctx; this.env = env; } }
  export class DurableObject extends Bound {}
  export class WorkerEntrypoint extends Bound {}
`;

export function resolve(specifier, context, next) {
  if (specifier !== "cloudflare:workers") return next(specifier, context);
  return { url: `data:text/javascript,${encodeURIComponent(SOURCE)}`, shortCircuit: true };
}
