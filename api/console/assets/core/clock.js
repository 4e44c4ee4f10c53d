// The server's time, so that ages are right whatever the viewer's clock says.

let skew = 0;

// noteAnswer corrects the clock as little as it must. The header Date has whole seconds, and was
// written at some time between the request's sending and now.
export function noteAnswer(response, sentAt) {
  const date = Date.parse(response.headers.get("Date"));
  if (date) skew = Math.min(Math.max(skew, date - Date.now()), date + 1000 - sentAt);
}

export const now = () => Date.now() + skew;
