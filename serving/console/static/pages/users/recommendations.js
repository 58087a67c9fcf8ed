// The page that a user would get, beside the reasons for the video that is chosen in it.

import { fill, h } from "../../lib/dom.js";
import { durationsUpTo, number } from "../../lib/format.js";
import { card, empty } from "../../lib/parts.js";
import { remember } from "../../lib/route.js";
import { reasons, source } from "./reasons.js";
import { catalogue, details, poster, titleOf } from "./video.js";

export function recommendations(answer, chosenId) {
  const { items } = answer;
  if (!items.length) {
    return h(
      "div.card.across",
      empty("play", "Nothing is left to recommend", "The funnel below shows where the videos went."),
    );
  }
  const [video, why] = [catalogue(answer.videos), h("div.why")];
  const isSeconds = items[0].expected_watch_seconds != null;
  const duration = durationsUpTo(Math.max(...items.map((item) => item.expected_watch_seconds)));

  function choose(place) {
    buttons.forEach((button, n) => {
      button.setAttribute("aria-pressed", n === place);
      button.tabIndex = n === place ? 0 : -1;
    });
    fill(why, reasons(answer, place, video(items[place].video_id)));
  }

  const buttons = items.map((item, place) => {
    const own = video(item.video_id);
    const onclick = ({ detail: clicks }) => {
      choose(place);
      remember({ video: item.video_id });
      // In a narrow window the reasons are under the list.
      if (clicks && why.offsetLeft < buttons[0].offsetLeft + 40)
        why.scrollIntoView({ block: "nearest", behavior: "smooth" });
    };
    return h(
      "button",
      { onclick },
      h("span.rank", place + 1),
      poster(own),
      h(
        "span.lines",
        h(
          "span",
          h("bdi", { title: titleOf(own) }, titleOf(own)),
          h("b", isSeconds ? duration(item.expected_watch_seconds) : number(item.score)),
        ),
        h("span", details(own.channel_id, own.language, own.tags?.[0]), h("span", item.sources.map(source))),
      ),
    );
  });

  const onkeydown = (event) => {
    const next = buttons[buttons.indexOf(event.target) + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  };
  choose(
    Math.max(
      items.findIndex((item) => item.video_id === chosenId),
      0,
    ),
  );
  const note = `What they would be shown now, with ${isSeconds ? "expected watch time" : "each score"}`;
  return [
    card(
      { title: "Up next", note, flush: true },
      h(
        "ol.videos.choosable",
        { onkeydown },
        buttons.map((button) => h("li", button)),
      ),
    ),
    why,
  ];
}
