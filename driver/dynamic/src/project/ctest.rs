//! How a CMake project's tests run its programs: with which arguments and variables, and in which folder.

use super::plan::real;
use anyhow::{Result, ensure};
use coretrace_toolchain::process;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Debug)]
pub struct Test {
    pub name: String,
    /// As it is written, and as a file of the build would be named.
    pub command: PathBuf,
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub directory: PathBuf,
    pub disabled: bool,
}

pub fn tests(root: &Path, scratch: &Path) -> Result<Vec<Test>> {
    if !root.join("CTestTestfile.cmake").is_file() {
        return Ok(Vec::new());
    }
    let (script, list) = (scratch.join("list_tests.cmake"), scratch.join("tests"));
    fs::write(&script, include_str!("list_tests.cmake"))?;
    fs::write(&list, "")?;
    let define = |name: &str, value: &Path| OsString::from_iter([name.as_ref(), value.as_os_str()]);
    let mut cmake = Command::new("cmake");
    cmake.args([define("-DROOT=", root), define("-DOUTPUT=", &list)]).arg("-P").arg(script).current_dir(scratch);
    let listed = process::capture(&mut cmake, None)?;
    ensure!(listed.success(), "{}", listed.stderr_text().trim_end());
    Ok(parse(&String::from_utf8_lossy(&fs::read(list)?)))
}

fn parse(list: &str) -> Vec<Test> {
    let mut tests = Vec::new();
    let mut by_name = HashMap::new();
    for record in list.split_terminator('\x1e') {
        match record.split_terminator('\x1f').collect::<Vec<_>>()[..] {
            ["test", folder, name, program, ref args @ ..] => {
                by_name.insert(name, tests.len());
                tests.push(Test {
                    name: name.to_owned(),
                    command: program.into(),
                    program: real(&Path::new(folder).join(program)),
                    args: args.iter().map(|arg| arg.to_string()).collect(),
                    env: Vec::new(),
                    directory: folder.into(),
                    disabled: false,
                });
            }
            ["properties", _, name, "PROPERTIES", ref pairs @ ..] => {
                let Some(&index) = by_name.get(name) else { continue };
                pairs.as_chunks().0.iter().for_each(|[key, value]| tests[index].set(key, value));
            }
            _ => {}
        }
    }
    tests
}

/// What comes before a path in a word that is that path or gives it as a value, as `-DPROGRAM=` does.
pub fn before_path<'a>(word: &'a str, path: &Path) -> Option<&'a str> {
    let start = if word.starts_with('/') { 0 } else { word.find("=/")? + 1 };
    (real(Path::new(&word[start..])) == path).then(|| &word[..start])
}

impl Test {
    /// Whether it hands a program on to its command.
    pub fn names(&self, program: &Path) -> bool {
        self.args.iter().chain(self.env.iter().map(|(_, value)| value)).any(|word| before_path(word, program).is_some())
    }

    fn set(&mut self, property: &str, value: &str) {
        match property {
            "WORKING_DIRECTORY" => self.directory.push(value),
            "DISABLED" => self.disabled = ["1", "ON", "YES", "TRUE", "Y"].contains(&&*value.to_uppercase()),
            "ENVIRONMENT" => self.env.extend(value.split(';').filter_map(|pair| crate::launch::variable(pair).ok())),
            _ => {}
        }
    }
}
