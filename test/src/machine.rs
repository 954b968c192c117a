//! Where a test's programs run.

use crate::checkout;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Machine {
    #[default]
    Here,
    /// Linux under QEMU, which sees this machine's files. All the tests of a process share it, one command at a time.
    Arm64,
}

/// The folder of the emulated machine, and the script that keeps it until this process ends.
static GUEST: LazyLock<(String, Child)> = LazyLock::new(|| {
    let mut command = Command::new(checkout().join("test/arm64/boot"));
    let mut boot = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("test/arm64/boot starts");
    let folder = BufReader::new(boot.stdout.take().expect("it is piped")).lines().next();
    (folder.and_then(Result::ok).expect("the emulated machine boots"), boot)
});

impl Machine {
    /// For clang.
    pub fn target_flag(self) -> &'static str {
        match self {
            Self::Here => "",
            Self::Arm64 => "--target=aarch64-linux-gnu",
        }
    }

    /// A C compiler that adds no checks.
    pub fn plain_compiler(self) -> &'static str {
        match self {
            Self::Here => "cc",
            Self::Arm64 => "aarch64-linux-gnu-gcc",
        }
    }

    /// The command that runs a line of shell there.
    pub fn shell(self, script: &str) -> Vec<String> {
        let launcher = match self {
            Self::Here => Vec::new(),
            Self::Arm64 => vec![checkout().join("test/arm64/run").display().to_string(), GUEST.0.clone()],
        };
        launcher.into_iter().chain(["sh", "-c", script].map(String::from)).collect()
    }
}
