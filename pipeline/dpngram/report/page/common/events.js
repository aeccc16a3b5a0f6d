// Notifications between modules, which keep the imports free of cycles.

const listenersByEvent = new Map();

export function subscribe(name, listener) {
  listenersByEvent.set(name, [...(listenersByEvent.get(name) ?? []), listener]);
}

/** Call the listeners of `name` in order of subscription, and resolve when all have finished. */
export const publish = (name, detail) =>
  Promise.all((listenersByEvent.get(name) ?? []).map((listener) => listener(detail)));
