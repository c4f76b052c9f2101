/** A JSON object in which a field that is missing, or of another type, reads as empty. */
export class Fields {
  private readonly values: Record<string, unknown>;

  constructor(value: unknown) {
    this.values = typeof value === "object" && value !== null ? (value as Record<string, unknown>) : {};
  }

  /** Undefined if the text is no JSON. */
  static parse(text: string): Fields | undefined {
    try {
      return new Fields(JSON.parse(text));
    } catch {
      return undefined;
    }
  }

  text(key: string): string {
    const value = this.values[key];
    return typeof value === "string" ? value : "";
  }

  number(key: string): number | undefined {
    const value = this.values[key];
    return typeof value === "number" ? value : undefined;
  }

  flag(key: string): boolean {
    return this.values[key] === true;
  }

  object(key: string): Fields {
    return new Fields(this.values[key]);
  }

  objects(key: string): Fields[] {
    return this.list(key).map((item) => new Fields(item));
  }

  texts(key: string): string[] {
    return this.list(key).filter((item) => typeof item === "string");
  }

  private list(key: string): unknown[] {
    const value = this.values[key];
    return Array.isArray(value) ? value : [];
  }
}
