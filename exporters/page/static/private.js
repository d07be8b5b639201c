// Text that a visitor from another machine gets only with the token.

import { change } from "./address.js";
import { get, Refused } from "./api.js";
import { element } from "./dom.js";

function tokenForm(why) {
  const keep = (event) => {
    event.preventDefault();
    sessionStorage.token = event.target.token.value.replace(/[^\w-]/g, "");
    change({});
  };
  return element(
    "form",
    { onsubmit: keep },
    element("p", {}, sessionStorage.token ? `That token is wrong. ${why}` : why),
    element("label", {}, "Token", element("input", { type: "password", name: "token", required: true })),
    element("button", {}, "Show it"),
  );
}

export async function privateText(route, layOut) {
  try {
    return layOut(await get(route, {}, sessionStorage.token ? { authorization: `Bearer ${sessionStorage.token}` } : {}));
  } catch (error) {
    if (error instanceof Refused && error.status === 401) return tokenForm(error.message);
    throw error;
  }
}
