//! The processors that the runtime supports, and what instrumented code must know of each.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    AArch64,
}

impl Machine {
    /// The one that this code is built for.
    pub const OWN: Option<Self> = match (cfg!(target_arch = "x86_64"), cfg!(target_arch = "aarch64")) {
        _ if !cfg!(all(target_os = "linux", target_env = "gnu")) => None,
        (true, _) => Some(Self::X86_64),
        (_, true) => Some(Self::AArch64),
        _ => None,
    };

    /// `None` unless the triple is for Linux with glibc and pointers of 64 bits.
    pub fn of_triple(triple: &str) -> Option<Self> {
        match triple.strip_suffix("-gnu").unwrap_or(triple).strip_suffix("-linux")?.split('-').next()? {
            "x86_64" | "amd64" => Some(Self::X86_64),
            "aarch64" | "arm64" => Some(Self::AArch64),
            _ => None,
        }
    }

    /// As triples start.
    pub const fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::AArch64 => "aarch64",
        }
    }

    /// The shadow byte of an address is at its untagged value over `GRANULE`, plus this. AArch64's suits every size of
    /// address space, so that one build runs on all kernels.
    pub const fn shadow_offset(self) -> u64 {
        match self {
            Self::X86_64 => 0x7fff_8000,
            Self::AArch64 => 1 << 36,
        }
    }

    /// The bits of a pointer that the processor heeds. AArch64 leaves the top byte to the program, for a tag.
    pub const fn address_mask(self) -> u64 {
        match self {
            Self::X86_64 => u64::MAX,
            Self::AArch64 => u64::MAX >> 8,
        }
    }

    pub const fn va_list_bytes(self) -> u64 {
        match self {
            Self::X86_64 => 24,
            Self::AArch64 => 32,
        }
    }

    /// Without its padding.
    pub const fn long_double_bytes(self) -> u64 {
        match self {
            Self::X86_64 => 10,
            Self::AArch64 => 16,
        }
    }

    /// Whether an integer division by zero raises a signal.
    pub const fn division_traps(self) -> bool {
        matches!(self, Self::X86_64)
    }
}

#[cfg(test)]
mod tests {
    use super::Machine;

    #[test]
    fn only_linux_with_glibc_has_a_runtime() {
        for triple in ["aarch64-linux-gnu", "arm64-unknown-linux-gnu", "aarch64-redhat-linux", "aarch64-linux"] {
            assert_eq!(Machine::of_triple(triple), Some(Machine::AArch64), "{triple}");
        }
        assert_eq!(Machine::of_triple("x86_64-pc-linux-gnu"), Some(Machine::X86_64));
        for triple in ["aarch64-linux-musl", "aarch64_be-linux-gnu", "aarch64-linux-android21", "x86_64-linux-gnux32"] {
            assert_eq!(Machine::of_triple(triple), None, "{triple}");
        }
    }
}
