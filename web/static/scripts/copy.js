// The button beside each command.

const CONFIRM_MS = 1500;

document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches(".command button")) return;
  const code = button.parentElement.querySelector("code");
  getSelection().selectAllChildren(code);
  // A page that another machine serves over plain HTTP has no `clipboard`.
  if (navigator.clipboard) await navigator.clipboard.writeText(code.textContent);
  else if (!document.execCommand("copy")) return;
  button.classList.add("done");
  setTimeout(() => button.classList.remove("done"), CONFIRM_MS);
});
