// Calls to the service. The key lasts as long as the tab, and travels only as a header, so no other site can use it.

export const key = {
  get: () => sessionStorage.getItem("key"),
  set: (value) => sessionStorage.setItem("key", value),
  forget: () => sessionStorage.removeItem("key"),
};

const address = (path, query) => `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;

function failure(status, text, used) {
  if (status === 401 || status === 403) {
    // Of several refusals of one key, only the first signs out.
    if (key.get() === used) {
      key.forget();
      dispatchEvent(new Event("signedout"));
    }
    return new Error("That is not the admin key, or the link has expired.");
  }
  return new Error(text.startsWith("{") ? JSON.parse(text).detail : `The service did not answer (status ${status}).`);
}

export async function call(method, path, query = {}, body = undefined) {
  const used = key.get();
  const isJson = body !== undefined && !(body instanceof Blob);
  const response = await fetch(address(path, query), {
    method,
    headers: { Authorization: `Bearer ${used}`, ...(isJson && { "Content-Type": "application/json" }) },
    body: isJson ? JSON.stringify(body) : body,
  });
  if (!response.ok) throw failure(response.status, await response.text(), used);
  return response.status === 204 ? null : response.json();
}

export const get = (path, query) => call("GET", path, query);
export const post = (path, body) => call("POST", path, {}, body);

/** Import a file, telling `report` the stage and how far it is. Only XMLHttpRequest reports on an upload. */
export function importFile(file, options, report) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const lastLine = () => JSON.parse(request.responseText.split("\n").at(-2) ?? "{}");
    request.open("POST", address("admin/import", { ...options, progress: true }));
    request.setRequestHeader("Authorization", `Bearer ${key.get()}`);
    request.upload.onprogress = (event) => report("Uploading", event.loaded / (event.total || 1));
    request.onprogress = () => request.status === 200 && report("Reading", lastLine().progress ?? 1);
    request.onloadend = () => {
      if (request.status !== 200) return reject(failure(request.status, request.responseText, key.get()));
      const { summary, error } = lastLine();
      return summary ? resolve(summary) : reject(new Error(error ?? "The connection broke before the import ended."));
    };
    request.send(file);
  });
}
