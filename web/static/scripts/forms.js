// Changes what forms send.

document.addEventListener("formdata", ({ formData, target: form }) => {
  // Empty fields are left out, so that a URL says only what was chosen.
  for (const [name, value] of [...formData]) {
    if (value === "" && form.method === "get") formData.delete(name);
  }
  // The server never sees the `#message` of the link that led to the login.
  if (form.id === "login") formData.set("target", formData.get("target") + location.hash);
});

// A key that is pressed before the next page comes would replace the label that was just given.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches(".label-form")) return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
});

addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});
