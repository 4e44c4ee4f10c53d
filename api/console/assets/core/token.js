// Keeps the token of a sign-in link. A cookie would be sent to every other port of this machine too.

const key = `token ${location.pathname}`;

// tokenIn finds the token in a link, or in its fragment.
export const tokenIn = (link) => link.match(/#token=(\w+)/)?.[1];

export const keepToken = (token) => localStorage.setItem(key, token);

export const credential = () => (localStorage.getItem(key) ? { Authorization: `Bearer ${localStorage.getItem(key)}` } : {});
