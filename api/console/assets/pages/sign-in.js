// Shown in place of any page while the server refuses the viewer.

import { refreshAll } from "../core/read.js";
import { keepToken, tokenIn } from "../core/token.js";
import { card, notice } from "../parts/basics.js";
import { field, input } from "../parts/dialog.js";
import { useState } from "../preact/hooks.js";
import { h } from "../preact/preact.js";

export function SignInPage({ refused }) {
  const [tried, setTried] = useState(null);
  function onSubmit(event) {
    event.preventDefault();
    const typed = new FormData(event.target).get("token").trim();
    keepToken(tokenIn(typed) ?? typed);
    setTried(refused);
    refreshAll();
  }
  return card("sign-in", null, h("form", { onSubmit },
    h("h1", {}, "Sign in"), h("p", {}, refused.message),
    field("The link, or its token", input("token", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" })),
    tried && tried !== refused && h("div", { role: "alert" }, notice("failed", "That was not accepted. A server that has restarted has a new one.")),
    h("button", { type: "submit", class: "primary" }, "Sign in")));
}
