// Draws the trees of tree.py.
import { h, shallowReactive, shallowRef } from "vue";

const clock = new Intl.DateTimeFormat([], { timeStyle: "short", hourCycle: "h23" });
const day = new Intl.DateTimeFormat([], { day: "numeric", month: "short" });

function draw(tree, emit) {
  if (typeof tree === "string") return tree;
  const [tag, { act, at, ...attributes }, children] = tree;
  if (at !== undefined) {
    const date = new Date(at * 1000);
    const today = date.toDateString() === new Date().toDateString();
    const text = (today ? "" : `${day.format(date)}, `) + clock.format(date);
    return h(tag, { datetime: date.toISOString() }, text);
  }
  if (act) attributes.onClick = () => emit("act", act);
  return h(tag, attributes, children.map((child) => draw(child, emit)));
}

const Part = ({ parts, name, emit }) => draw(parts.get(name), emit);
Part.props = ["parts", "name", "emit"];

export default {
  props: { first: Array },
  emits: ["act"],
  setup({ first }, { emit, expose }) {
    const parts = shallowReactive(new Map(first));
    const order = shallowRef([...parts.keys()]);
    // When a tap moves the next alarm under the finger, a second tap must not acknowledge it unread.
    const settling = shallowRef(false);
    let tapped = -Infinity;
    const onClick = () => (tapped = performance.now());
    expose({
      patch(names, changed) {
        for (const [name, part] of Object.entries(changed)) parts.set(name, part);
        if (!names) return;
        order.value = names;
        if (performance.now() - tapped < 2000) {
          settling.value = true;
          setTimeout(() => (settling.value = false), 700);
        }
        const kept = new Set(names);
        for (const name of [...parts.keys()]) if (!kept.has(name)) parts.delete(name);
      },
    });
    const part = (name) => h(Part, { key: name, parts, name, emit });
    return () => h("div", { class: { settling: settling.value }, onClick }, order.value.map(part));
  },
};
