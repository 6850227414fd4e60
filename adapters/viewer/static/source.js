// Where data comes from: the answers inside a single file, or else the server.
"use strict";

class Unavailable extends Error {}

const isLive = !find("#data").textContent;
const load = isLive ? askServer : readInside();

async function askServer(link) {
  const response = await fetch(`data?${new URLSearchParams({ link })}`).catch(() => {
    throw new Unavailable("The viewer has stopped. Run `germline view` again for a new address.");
  });
  if (!response.ok) throw new Unavailable(await response.text());
  return response.json();
}

function readInside() {
  const packed = atob(find("#data").textContent);
  const octets = new Uint8Array(packed.length).map((_, index) => packed.charCodeAt(index));
  const stream = new Blob([octets]).stream().pipeThrough(new DecompressionStream("gzip"));
  const answers = new Response(stream).json();
  return async (link) => {
    const { links, values } = await answers;
    if (link in links) return values[links[link]];
    throw new Unavailable("Left out of this file. `germline view` on the run itself shows it.");
  };
}
