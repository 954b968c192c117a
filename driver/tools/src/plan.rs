//! How each tool is called.

use crate::{Input, Outcome, PYTHON, Tool, is_python};
use coretrace_finding::Finding;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// In an argument: the file to which the tool writes its log, and a folder for its other files.
const OUTPUT: &str = "{output}";
const SCRATCH: &str = "{scratch}";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Xml,
    Sarif,
    Python,
    Ikos,
}

pub struct Call {
    options: Vec<String>,
    operands: Vec<OsString>,
    pub inputs: Vec<PathBuf>,
    pub reader: Reader,
    /// Exit code 1 may only mean that it found something.
    pub fails_on_findings: bool,
}

pub fn calls(tool: &Tool, inputs: &[&Input], entry_points: &[String]) -> Vec<Call> {
    let call = |reader, options: &[&str], operands: Vec<OsString>, inputs: &[&Input]| Call {
        options: options.iter().map(|&option| option.to_owned()).chain(tool.args.iter().cloned()).collect(),
        operands,
        inputs: inputs.iter().map(|input| input.path.clone()).collect(),
        reader,
        fails_on_findings: reader == Reader::Python || !crate::KNOWN.contains(&tool.name.as_str()),
    };
    let paths = |inputs: &[&Input]| inputs.iter().map(|input| input.path.clone().into()).collect();
    let each = |reader, options: &[&str]| {
        let operands = |input: &Input| {
            let flags =
                input.flags.iter().filter(|flag| reader != Reader::Ikos || !flag.as_encoded_bytes().starts_with(b"-U"));
            flags.cloned().chain(tool.compile_args.iter().map(Into::into)).chain([input.path.clone().into()]).collect()
        };
        inputs.iter().map(|&input| call(reader, options, operands(input), &[input])).collect()
    };
    match tool.name.as_str() {
        _ if inputs.is_empty() => Vec::new(),
        "cppcheck" => {
            let mut calls: Vec<Call> =
                each(Reader::Xml, &["--xml", "--quiet", "--inline-suppr", "--enable=warning,portability"]);
            for (call, input) in calls.iter_mut().zip(inputs) {
                let platform = input.platform.iter().map(|file| format!("--platform={}", file.display()));
                call.options.splice(..0, platform.chain([format!("--language={}", input.language)]));
            }
            calls
        }
        "tscancode" => each(Reader::Xml, &["--xml", "-q"]),
        "ikos" => {
            let entries = format!("--entry-points={}", entry_points.join(","));
            let options = ["--format=sarif", "--report-file={output}", "--output-db={scratch}/ikos.db", &entries];
            each(Reader::Ikos, &options[..if entry_points.is_empty() { 3 } else { 4 }])
        }
        "flawfinder" => {
            let options = ["--sarif", "--allowlink", "--followdotdir"];
            inputs.chunks(16).map(|some| call(Reader::Sarif, &options, paths(some), some)).collect()
        }
        PYTHON => {
            let mut projects: BTreeMap<_, Vec<&Input>> = BTreeMap::new();
            inputs.iter().for_each(|&input| {
                projects.entry(project_root(&input.path, tool.ceiling.as_deref())).or_default().push(input)
            });
            let jobs = format!("--jobs={}", tool.jobs.unwrap_or(1));
            let options = ["--check", "--format=sarif", &jobs];
            let options = &options[..if tool.jobs.is_some() { 3 } else { 2 }];
            projects.into_iter().map(|(root, files)| call(Reader::Python, options, vec![root.into()], &files)).collect()
        }
        _ => vec![call(Reader::Sarif, &[], paths(inputs), inputs)],
    }
}

/// The nearest folder above the file that marks a project, or else the file's own.
fn project_root<'a>(file: &'a Path, ceiling: Option<&Path>) -> &'a Path {
    let marks = ["pyproject.toml", "setup.py", "setup.cfg", ".git"];
    let mut above = file.ancestors().skip(1).filter(|folder| ceiling.is_none_or(|ceiling| folder.starts_with(ceiling)));
    let marked = above.find(|folder| marks.iter().any(|mark| folder.join(mark).exists()));
    marked.or(file.parent()).unwrap_or(file)
}

impl Call {
    /// The arguments, and the file that will hold the log if it is not printed.
    pub fn arguments(&self, scratch: &Path) -> (Vec<OsString>, Option<PathBuf>) {
        let log = scratch.join("output.sarif");
        let fill = |option: &String| {
            option.replace(OUTPUT, &log.to_string_lossy()).replace(SCRATCH, &scratch.to_string_lossy())
        };
        let args = self.options.iter().map(|option| fill(option).into()).chain(self.operands.iter().cloned()).collect();
        (args, self.options.iter().any(|option| option.contains(OUTPUT)).then_some(log))
    }

    /// Mends what is peculiar to a tool, and turns its complaints about the input into failures.
    pub fn polish(&self, mut outcome: Outcome) -> Outcome {
        let findings = &mut outcome.run.findings;
        match self.reader {
            // It reads the whole project. What it says of the project's other modules was not asked for.
            Reader::Python => {
                let inputs: Vec<_> = self.inputs.iter().filter_map(|input| input.canonicalize().ok()).collect();
                let asked = |file: &Path| file.canonicalize().is_ok_and(|file| inputs.contains(&file));
                findings.retain(|found| !is_python(found.place.file.as_ref()) || asked(found.place.file.as_ref()));
            }
            // It quotes its messages as XML attributes.
            Reader::Ikos => findings.iter_mut().for_each(|found| {
                let quoted = |quote| found.message.strip_prefix(quote)?.strip_suffix(quote);
                let text = quoted('"').or(quoted('\'')).unwrap_or(&found.message);
                found.message = html_escape::decode_html_entities(text).into_owned();
                found.cwe = found.cwe.or(ikos_cwe(&found.rule));
            }),
            Reader::Xml | Reader::Sarif => {}
        }
        let gave_up = |found: &mut Finding| match self.reader {
            Reader::Python => found.rule == "syntax-error",
            Reader::Xml => GAVE_UP.contains(&found.rule.as_str()),
            Reader::Sarif | Reader::Ikos => false,
        };
        for Finding { place, message, .. } in findings.extract_if(.., gave_up) {
            let at = format!("{}:{}:", place.file, place.line);
            outcome.failures.push(if message.starts_with(&at) { message } else { format!("{at} {message}") });
        }
        outcome
    }
}

/// With these, cppcheck says that it did not check the file.
const GAVE_UP: [&str; 6] =
    ["syntaxError", "unknownMacro", "internalAstError", "internalError", "cppcheckError", "preprocessorErrorDirective"];

fn ikos_cwe(rule: &str) -> Option<u32> {
    Some(match rule {
        "division-by-zero" => 369,
        "null-pointer-deref" => 476,
        "uninitialized-variable" => 457,
        "signed-int-overflow" => 190,
        "signed-int-underflow" => 191,
        _ => return None,
    })
}
