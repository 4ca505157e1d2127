// What worker.js needs of the file that runtime.js loads as store.js.

export function hit(
  env: unknown,
  key: string,
  windowMs: number,
  now?: number,
): Promise<{ count: number; endsAt: number }>;
