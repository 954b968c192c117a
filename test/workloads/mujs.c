#include "mujs.h"
#include <stdio.h>
static const char script[] =
  "function tree(d) { return d ? {left: tree(d - 1), right: tree(d - 1)} : {}; }\n"
  "function count(t) { return t.left ? 1 + count(t.left) + count(t.right) : 1; }\n"
  "function fib(k) { return k < 2 ? k : fib(k - 1) + fib(k - 2); }\n"
  "var n = 0, a = [], x = 1, lines = [];\n"
  "for (var i = 0; i < 10; i++) n += count(tree(12));\n"
  "for (i = 0; i < 30000; i++) a.push(x = x * 16807 % 2147483647);\n"
  "a.sort(function (p, q) { return p - q; });\n"
  "for (i = 0; i < 30000; i++) lines.push(JSON.stringify({id: i, key: a[i].toString(16)}));\n"
  "var found = lines.filter(function (line) { return /a[0-9]+f/.test(JSON.parse(line).key); });\n"
  "var result = [n, found.length, fib(28)].join(' ');\n";
int main(void) {
  js_State *J = js_newstate(0, 0, 0);
  if (js_dostring(J, script)) return 1;
  js_getglobal(J, "result");
  puts(js_tostring(J, -1));
  js_freestate(J);
  return 0;
}
