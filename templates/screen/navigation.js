// Marks, in the fixed navigation, the section that is being read.
(() => {
  "use strict";
  const menu = document.querySelector("#menu");
  const links = [...menu.querySelectorAll("li a")];
  let current;

  function update() {
    const reached = (link) => link.offsetParent && document.querySelector(link.hash).getBoundingClientRect().top < 120;
    const atEnd = scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - 2;
    const link = links.findLast(atEnd ? (each) => each.offsetParent : reached) ?? links[0];
    if (link === current) return;
    current?.removeAttribute("aria-current");
    current = link;
    link.setAttribute("aria-current", "location");
    menu.scrollTo(link.offsetLeft - menu.clientWidth / 3, link.offsetTop - menu.clientHeight / 2);
  }

  addEventListener("scroll", update, { passive: true });
  update();
})();
