/* The shell is built with its `main` under another name. */
#undef main
int shell_main(int, char **);
static char script[] =
  "proc fib {k} { if {$k < 2} { return $k }; expr {[fib [expr {$k - 1}]] + [fib [expr {$k - 2}]]} }\n"
  "set x 1; set total 0\n"
  "for {set i 0} {$i < 150000} {incr i} { lappend numbers [set x [expr {$x * 16807 % 2147483647}]] }\n"
  "foreach n [lsort -integer $numbers] { incr counts([string range [format %x $n] 0 3]); append text \"$n \" }\n"
  "foreach word [split [string map {0 zero 7 seven} $text]] { incr total [string match *seven*zero* $word] }\n"
  "list [fib 26] [dict size $counts] $total\n";
int main(void) { return shell_main(3, (char *[]){"jimsh", "-e", script, 0}); }
