// The navigation bar and login of the coprocessor's pages.

import { getJson, postJson, setLoginHandler } from "./api.js";
import { showDialog } from "./dialogs.js";
import { createElement, getElement } from "./dom.js";

const PAGES = {
  "/": "Live",
  "/calibrate": "Calibrate",
  "/playground": "Kernel playground",
  "/recordings": "Recordings",
};

/** `allowed` is true if this browser is authorized to use the protected routes. */
export const loginState = await getJson("login");

const links = Object.entries(PAGES).map(([href, name]) =>
  createElement("a", { href, "aria-current": href === location.pathname && "page" }, name),
);
getElement("pages").replaceChildren(...links);
if (!loginState.local) {
  const [label, onclick] = loginState.allowed ? ["Log out", logOut] : ["Log in", logIn];
  document.querySelector("header").append(createElement("button", { onclick }, label));
}

const loginMessage = loginState.set
  ? "Anyone may watch. Changes and downloads need the password."
  : "No password is set, so nothing can be changed or downloaded. Run “waldo password” on the coprocessor.";

/** Return the placeholder for content that requires a login. */
export function createLoginPrompt() {
  const message = createElement("p", {}, loginMessage);
  const button =
    loginState.set &&
    createElement("button", { class: "primary", onclick: logIn }, "Enter the password");
  return createElement("div", { class: "empty column" }, message, button);
}

/** Return `handler` if this browser is authorized, or else one that opens the login dialog. */
export const requireLogin = (handler) => (loginState.allowed ? handler : logIn);

function showLoginDialog(text) {
  const input = createElement("input", {
    type: "password",
    autocomplete: "current-password",
    required: true,
  });
  const options = { title: "Log in", text, fields: [["Password", input]], submitLabel: "Log in" };
  return showDialog(options, (password) => postJson("login", { password }));
}

async function logIn() {
  if (await showLoginDialog(loginMessage)) location.reload();
}

// Concurrent requests share one dialog. If it is cancelled, the reloaded page is logged out.
let pendingLogin;
setLoginHandler(async () => {
  pendingLogin ??= showLoginDialog("This login has ended, perhaps because the password changed.");
  const isLoggedIn = await pendingLogin;
  pendingLogin = undefined;
  if (!isLoggedIn) location.reload();
  return isLoggedIn;
});

async function logOut() {
  await postJson("logout");
  location.reload();
}
