//! A bad and a good example of each rule. The tests check both with the arguments that are shown.
//!
//! In the files, `== RULE: ARGUMENTS` starts an example. A line that starts with `-` is in the bad one alone, and one
//! with `+` in the good one. `// NAME` starts a file, where there are several.

const FILES: [&str; 2] = [include_str!("static.txt"), include_str!("runtime.txt")];

pub struct Example {
    /// The driver's, which name the example's files.
    pub arguments: &'static str,
    pub bad: String,
    pub good: String,
}

impl Example {
    pub fn of(rule: &str) -> Option<Self> {
        let start = format!("== {rule}: ");
        let (arguments, rest) = FILES.iter().find_map(|file| file.split_once(&start))?.1.split_once('\n')?;
        let body = rest.split("\n== ").next()?.trim_end();
        let without = |other: char| {
            let kept = body.lines().filter(|line| !line.starts_with(other));
            let unmarked = kept.map(|line| match line.strip_prefix(['-', '+']) {
                Some(code) if code.starts_with(' ') => format!(" {code}\n"),
                code => format!("{}\n", code.unwrap_or(line)),
            });
            unmarked.collect()
        };
        Some(Self { arguments, bad: without('+'), good: without('-') })
    }

    pub fn markdown(&self) -> String {
        format!("Bad:\n\n```cpp\n{}```\n\nGood:\n\n```cpp\n{}```\n", self.bad, self.good)
    }
}
