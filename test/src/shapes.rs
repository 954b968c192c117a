//! Generated projects that are large in one direction each.

use std::fmt::Write;

pub struct Shape {
    pub name: &'static str,
    /// What is counted, and how many of them the large project has.
    pub unit: &'static str,
    pub size: usize,
    /// The text of each C file, for a size.
    pub files: fn(usize) -> Vec<String>,
    /// How many findings there are, for a size. Each project has one at least, so that a scan which gave up shows.
    pub findings: fn(usize) -> usize,
}

pub const fn shape(name: &'static str, size: usize, unit: &'static str, files: fn(usize) -> Vec<String>) -> Shape {
    Shape { name, unit, size, files, findings: |_| 1 }
}

pub const SHAPES: &[Shape] = &[
    shape("statements", 50_000, "lines in a function", statements),
    shape("locals", 50_000, "lines in a function, which declare variables", locals),
    shape("checks", 50_000, "lines in a function, which may each fail", checks),
    shape("chain", 50_000, "calls deep", |size| calls(size, false)),
    shape("cycle", 5_000, "functions in a cycle", |size| calls(size, true)),
    shape("switch", 10_000, "cases", switch),
    Shape { findings: |size| size, ..shape("findings", 100_000, "findings", findings) },
    shape("database", 20_000, "database entries", database),
    shape("programs", 1_000, "programs, over a library of as many files", programs),
];

const PRELUDE: &str = "void *malloc(unsigned long);\nvoid free(void *);\nint probe(int, void *);\n";
const FAULT: &str = "{ char *twice = malloc(1); free(twice); free(twice); }";

pub fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).fold(String::new(), |mut text, index| {
        _ = writeln!(text, "{}", line(index));
        text
    })
}

fn statements(size: usize) -> Vec<String> {
    let body = repeated(size, |i| match i % 8 {
        0 => format!("a = a * 3 + b + {i};"),
        1 => format!("if (a & {}) b ^= a; else c++;", 1 << (i % 13)),
        2 => format!("table[{}] = b;", i % 64),
        3 => format!("c += probe({i}, table);"),
        4 => "p = malloc(16); if (p) { p[3] = c; free(p); }".into(),
        5 => format!("for (int i = 0; i < {}; i++) b += table[i];", 1 + i % 64),
        6 => format!("out[{i}] = a - c;"),
        _ => "b = b > c ? b - c : c - b;".into(),
    });
    let head = "unsigned f(unsigned a, unsigned b, unsigned *out) {\nunsigned c = 0, table[64] = {0}; char *p;";
    vec![format!("{PRELUDE}{head}\n{body}{FAULT}\nreturn a + b + c; }}\n")]
}

fn locals(size: usize) -> Vec<String> {
    let body = repeated(size / 4, |i| {
        let (next, far) = (i + 1, i / 2);
        format!(
            "char buffer{i}[8] = \"text\";\nunsigned v{next} = v{i} + probe({i}, buffer{i});\n\
             if (v{next} > v{far})\n  v{next} -= buffer{far}[2];"
        )
    });
    vec![format!("{PRELUDE}unsigned f(unsigned v0) {{\n{body}{FAULT}\nreturn v{}; }}\n", size / 4)]
}

fn checks(size: usize) -> Vec<String> {
    let body = repeated(size, |i| match i % 2 {
        0 => format!("if ((status = probe({i}, held)) < 0) goto out;"),
        _ => format!("if (in[{i}] > limit) {{ free(held); return -{i}; }}"),
    });
    let head = "int f(const int *in, int limit) {\nint status = 0; char *held = malloc(8);";
    vec![format!("{PRELUDE}{head}\n{body}{FAULT}\nout: free(held); return status; }}\n")]
}

/// The last function releases what the first is given, and in a cycle calls the first again.
fn calls(size: usize, closed: bool) -> Vec<String> {
    let again = if closed { "if (n > 0) return f0(p, n - 1); " } else { "" };
    let last = format!("int f0(char *, int);\nint f{size}(char *p, int n) {{ {again}free(p); return n; }}\n");
    let links = repeated(size, |i| {
        let i = size - 1 - i;
        format!("int f{i}(char *p, int n) {{ if (n == {i}) probe(n, 0); return f{}(p, n); }}", i + 1)
    });
    let fault = if closed { FAULT } else { "free(p);" };
    vec![format!("{PRELUDE}{last}{links}int main(int n, char **w) {{ char *p = malloc(4); f0(p, n); {fault} }}\n")]
}

fn switch(size: usize) -> Vec<String> {
    let cases = repeated(size, |i| match i % 4 {
        0 => format!("case {}: sum += {i}; break;", 3 * i),
        1 => format!("case {}: table[{}] = sum;", 3 * i, i % 16),
        2 => format!("case {}: if (probe({i}, table)) return sum; break;", 3 * i),
        _ => format!("case {}: sum ^= table[{}]; continue;", 3 * i, i % 16),
    });
    let head = "unsigned f(const int *code) {\nunsigned sum = 0, table[16] = {0};\nfor (;;) switch (*code++) {";
    vec![format!("{PRELUDE}{head}\n{cases}default: {FAULT} return sum; }} }}\n")]
}

fn findings(size: usize) -> Vec<String> {
    let function = |i: usize| match i % 2 {
        0 => format!("void f{i}(char *p) {{ free(p); free(p); }}"),
        _ => format!("int f{i}(int n) {{ int a[4] = {{n}}; return a[{}]; }}", 4 + i % 9),
    };
    (0..10).map(|file| PRELUDE.to_owned() + &repeated(size / 10, |i| function(file * size / 10 + i))).collect()
}

/// Each file calls into two others.
fn library(size: usize) -> impl Iterator<Item = String> {
    (0..size).map(move |i| {
        let [left, right] =
            [2 * i + 1, 2 * i + 2].map(|child| if child < size { format!("f{child}") } else { "probe".into() });
        let fault = if i + 1 == size { FAULT } else { "" };
        format!(
            "{PRELUDE}int {left}(int, void *), {right}(int, void *);\n\
             int f{i}(int n, void *p) {{ {fault} return n & 1 ? {left}(n / 2, p) : {right}(n / 2, p); }}\n"
        )
    })
}

fn main_calling(function: usize) -> String {
    format!("int f{function}(int, void *);\nint main(int n, char **words) {{ return f{function}(n, words); }}\n")
}

fn database(size: usize) -> Vec<String> {
    library(size - 1).chain([main_calling(0)]).collect()
}

/// As a library's tests are: each program needs all of it.
fn programs(size: usize) -> Vec<String> {
    library(size).chain((0..size).map(|i| format!("int test{i};\n{}", main_calling(0)))).collect()
}
