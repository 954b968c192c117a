//! Which C++20 modules a file provides and imports.

#[derive(Debug, Default, PartialEq)]
pub struct Modules {
    /// A partition's name is `module:part`.
    pub provides: Option<String>,
    pub is_interface: bool,
    pub requires: Vec<String>,
}

impl Modules {
    /// The answer is sure for preprocessed text, in which each of these declarations has a line of its own.
    pub fn of(text: &str) -> Self {
        let (mut modules, mut own) = (Self::default(), String::new());
        for line in text.trim_start_matches('\u{feff}').lines().map(str::trim_start) {
            let (is_exported, line) =
                line.strip_prefix("export").map_or((false, line), |rest| (true, rest.trim_start()));
            if let Some(name) = declared(line, "module").filter(|name| !name.starts_with(':')) {
                own = name.split(':').next().unwrap_or_default().to_owned();
                if is_exported || name.contains(':') {
                    (modules.provides, modules.is_interface) = (Some(name), is_exported);
                } else {
                    modules.requires.push(name);
                }
            } else if let Some(name) = declared(line, "import") {
                modules.requires.push(if name.starts_with(':') { format!("{own}{name}") } else { name });
            }
        }
        modules
    }
}

/// The name in `KEYWORD NAME;`.
fn declared(line: &str, keyword: &str) -> Option<String> {
    let rest = line.strip_prefix(keyword).filter(|rest| rest.starts_with([' ', '\t', ':']))?;
    let name: String = rest.split_once(';')?.0.split("[[").next()?.split_whitespace().collect();
    let is_name = name.chars().all(|letter| letter.is_alphanumeric() || "_.:".contains(letter)) && !name.contains("::");
    (is_name && !name.is_empty()).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_belong_to_their_module() {
        let text =
            "module;\nimport x = 1;\nimport::f();\nexport module a.b;\nexport import :c;\n import d;\nmodule :private;";
        let requires = vec!["a.b:c".to_owned(), "d".to_owned()];
        assert_eq!(Modules::of(text), Modules { provides: Some("a.b".to_owned()), is_interface: true, requires });
        assert_eq!(Modules::of("module a;").requires, ["a"]);
    }
}
