//! The plugin's own flags, each given as `-mllvm -NAME[=VALUE]`.

use crate::diagnose::say;
use coretrace_analysis::{ModelFormat, Models, Options, Profile};
use coretrace_llvm::host::Flag;
use std::env;
use std::path::{Path, PathBuf};

static ADVICE: Flag = Flag { name: "coretrace-advice", help: "Also report advice" };
static ANALYZE: Flag = Flag { name: "coretrace-analyze", help: "Analyse the file (default: true)" };
static DECLARATIONS: Flag =
    Flag { name: "coretrace-declarations", help: "For bitcode, its source's saved declarations" };
static SAVE_DECLARATIONS: Flag =
    Flag { name: "coretrace-save-declarations", help: "With -fsyntax-only, write the declarations to this file" };
static DUMP_IR: Flag = Flag { name: "coretrace-dump-ir", help: "Print the facts as text on stderr" };
static FACTS: Flag = Flag { name: "coretrace-facts", help: "Store the facts in the object (default: true)" };
static PROFILE: Flag = Flag { name: "coretrace-profile", help: "The analysis budgets: full (default) or fast" };
static SCAN: Flag = Flag { name: "coretrace-scan", help: "Make an object that holds the facts and no code" };
static SYSTEM: Flag = Flag { name: "coretrace-system-dirs", help: "More folders of system headers, as in PATH" };
static UNCALLED: Flag =
    Flag { name: "coretrace-uncalled", help: "In a scan, also keep the functions that nothing calls" };
static WERROR: Flag = Flag { name: "coretrace-werror", help: "Let -Werror fail on findings (default: true)" };

static MODEL: Flag = Flag { name: "coretrace-model", help: "Model files, as in PATH" };
static BUFFER_MODEL: Flag = Flag { name: "coretrace-buffer-model", help: "Buffer model files, as in PATH" };
static ESCAPE_MODEL: Flag = Flag { name: "coretrace-escape-model", help: "Escape model files, as in PATH" };
static RESOURCE_MODEL: Flag = Flag { name: "coretrace-resource-model", help: "Resource model files, as in PATH" };

pub static FLAGS: &[&Flag] = &[
    &ADVICE,
    &ANALYZE,
    &DECLARATIONS,
    &SAVE_DECLARATIONS,
    &DUMP_IR,
    &FACTS,
    &PROFILE,
    &SCAN,
    &SYSTEM,
    &UNCALLED,
    &WERROR,
    &MODEL,
    &BUFFER_MODEL,
    &ESCAPE_MODEL,
    &RESOURCE_MODEL,
];

pub struct Settings {
    pub scan: bool,
    pub facts: bool,
    /// `None` if the file is not to be analysed.
    pub analysis: Option<Options>,
    pub werror: bool,
    pub dump_ir: bool,
    /// Only in a scan, since it changes what clang generates.
    pub uncalled: bool,
    pub system_directories: Vec<PathBuf>,
    pub declarations: Option<PathBuf>,
    pub save_declarations: Option<PathBuf>,
}

impl Settings {
    pub fn read() -> Result<Self, String> {
        let profile = match PROFILE.value().as_deref() {
            None | Some("full") => Profile::Full,
            Some("fast") => Profile::Fast,
            Some(other) => return Err(format!("-{} takes `full` or `fast`, not `{other}`", PROFILE.name)),
        };
        let options = Options { profile, advice: ADVICE.switch(false)?, ..Options::default() };
        let scan = SCAN.switch(false)?;
        Ok(Self {
            scan,
            facts: FACTS.switch(true)? || scan,
            analysis: (ANALYZE.switch(true)? && !scan).then_some(options),
            werror: WERROR.switch(true)?,
            dump_ir: DUMP_IR.switch(false)?,
            uncalled: UNCALLED.switch(false)? && scan,
            system_directories: paths(&SYSTEM)?,
            declarations: DECLARATIONS.value().map(PathBuf::from),
            save_declarations: SAVE_DECLARATIONS.value().map(PathBuf::from),
        })
    }
}

/// The shipped models, then the user's.
pub fn models() -> Result<Models, String> {
    let mut models = Models::shipped();
    for (flag, format) in [
        (&RESOURCE_MODEL, ModelFormat::Resource),
        (&ESCAPE_MODEL, ModelFormat::Escape),
        (&BUFFER_MODEL, ModelFormat::Buffer),
        (&MODEL, ModelFormat::Native),
    ] {
        for path in paths(flag)? {
            let name = path.display();
            let text =
                coretrace_text::read_text(&path).map_err(|error| format!("cannot read the model {name}: {error}"))?;
            models.load(format, &text).map_err(|error| format!("{name}:{}: {}", error.line, error.message))?;
            if is_hidden_from_ccache(&path) {
                // ccache keeps this with the warnings, and so repeats it whenever they may be stale.
                say(&format!("coretrace: note: ccache does not see changes to {name}; name it in CCACHE_EXTRAFILES\n"));
            }
        }
    }
    Ok(models)
}

/// ccache disables itself for the compiler that it runs.
fn is_hidden_from_ccache(model: &Path) -> bool {
    let hashed = env::var_os("CCACHE_EXTRAFILES").unwrap_or_default();
    env::var_os("CCACHE_DISABLE").is_some()
        && env::split_paths(&hashed).all(|file| file.canonicalize().ok() != model.canonicalize().ok())
}

fn paths(flag: &Flag) -> Result<Vec<PathBuf>, String> {
    let paths: Vec<_> = flag.value().iter().flat_map(env::split_paths).collect();
    if paths.iter().any(|path| path.as_os_str().is_empty()) {
        return Err(format!("-{0} needs a path, as in -{0}=PATH", flag.name));
    }
    Ok(paths)
}
