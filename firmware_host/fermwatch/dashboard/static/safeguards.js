// What keeps a page that changes under the user's hand from acting against their will.
const READING_TIME = 1000; // milliseconds before a button that has appeared or moved will act
const places = new WeakMap();
const timers = new WeakMap();

export function disarm(button) {
  button.ariaDisabled = "true";
  clearTimeout(timers.get(button));
  timers.set(button, setTimeout(() => (button.ariaDisabled = null), READING_TIME));
}

export const directButtons = () => document.querySelectorAll("button[data-direct]");

// Call it after each change of the page. `quietly` is for the first drawing.
export function disarmMoved(quietly) {
  for (const button of directButtons()) {
    const { left, top } = button.getBoundingClientRect();
    const place = `${Math.round(left + scrollX)} ${Math.round(top + scrollY)} ${button.dataset.act}`;
    if (places.get(button) !== place && !quietly) disarm(button);
    places.set(button, place);
  }
}

// Gives a function that puts the focus back, or as near as is left, if a change has lost it.
export function holdFocus() {
  const chain = [];
  for (let at = document.activeElement; at && at !== document.body; at = at.parentElement) chain.push(at);
  const opened = chain[0]?.dataset.do;
  return () => {
    // A button that went and came back is another element, in the same place.
    const twin = [...(chain[1]?.children ?? [])].find((each) => opened && each.dataset.do === opened);
    for (const element of twin ? [twin, ...chain] : chain) {
      if (document.activeElement !== document.body) return;
      if (element.tabIndex < 0) element.tabIndex = -1;
      element.focus({ preventScroll: true });
    }
  };
}

// The second click of a double one may land on whatever the first has brought up.
addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && event.target.closest("button[data-do], dialog button")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  true,
);
