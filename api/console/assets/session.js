// Keeps the token of a sign-in link. A cookie would be sent to every other port of this machine too.

const key = `token ${location.pathname}`;

export function takeTokenFromLink() {
  const token = location.hash.match(/^#token=(\w+)/)?.[1];
  if (!token) return;
  localStorage.setItem(key, token);
  history.replaceState(null, "", "#/runs");
}

export const credential = () => (localStorage.getItem(key) ? { Authorization: `Bearer ${localStorage.getItem(key)}` } : {});
