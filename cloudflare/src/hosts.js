/**
 * `*.example.com` covers every name below example.com, and not example.com itself.
 * @param {string[]} patterns @param {string} host
 */
export function allows(patterns, host) {
  return patterns.some((pattern) => (pattern.startsWith("*.") ? host.endsWith(pattern.slice(1)) : host === pattern));
}
