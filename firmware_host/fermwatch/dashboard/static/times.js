// Times in the browser's own zone. Each is given in seconds since 1970.
const clock = new Intl.DateTimeFormat([], { timeStyle: "short", hourCycle: "h23" });
const day = new Intl.DateTimeFormat([], { day: "numeric", month: "short" });
const dayOfYear = new Intl.DateTimeFormat([], { day: "numeric", month: "short", year: "numeric" });

export const zone = clock.resolvedOptions().timeZone;

export function spell(at) {
  const [date, now] = [new Date(at * 1000), new Date()];
  if (date.toDateString() === now.toDateString()) return clock.format(date);
  const calendar = date.getFullYear() === now.getFullYear() ? day : dayOfYear;
  return `${calendar.format(date)}, ${clock.format(date)}`;
}

// As the value of a datetime-local field.
export function fieldValue(at) {
  const offset = new Date(at * 1000).getTimezoneOffset() * 60;
  return new Date((at - offset) * 1000).toISOString().slice(0, 16);
}
