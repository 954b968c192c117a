//! The dynamic symbols of the loaded modules.
//!
//! `dlsym` will not do. It takes the locale's lock when it fails, prefers the oldest version of a function before glibc
//! 2.36, and answers with the executable's stub for a function whose address that takes. Nothing here may call a
//! function that the runtime wraps, since this is how those find the originals.

use super::{space, syscall};
use core::ffi::{c_int, c_void};
use core::ops::Range;
use libc::{Elf64_Phdr, Elf64_Sym};

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const STT_FUNC: u8 = 2;
/// The loader passes over a symbol of this type.
const STT_FILE: u8 = 4;
const STT_GNU_IFUNC: u8 = 10;
/// Marks a version that is kept only for old programs.
const VERSYM_HIDDEN: u16 = 0x8000;

/// The symbol table of one module.
#[derive(Clone, Copy)]
pub struct Image {
    bias: usize,
    segments: &'static [Elf64_Phdr],
    symbols: *mut Elf64_Sym,
    names: *const u8,
    versions: *const u16,
    gnu_hash: *const u32,
    hash: *const u32,
}

#[derive(Clone, Copy)]
pub struct Symbol {
    image: Image,
    index: usize,
}

/// The first result for the modules, in the order that the loader searches those that the program started with.
pub fn find_map<T>(mut visit: impl FnMut(Image) -> Option<T>) -> Option<T> {
    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader's description of a module, and the closure below.
        unsafe { Image::of(&*info).is_some_and(|image| (*visit.cast::<&mut dyn FnMut(Image) -> bool>())(image)).into() }
    }
    let mut found = None;
    let mut finds: &mut dyn FnMut(Image) -> bool = &mut |image| {
        found = visit(image);
        found.is_some()
    };
    // SAFETY: `each` takes that closure.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut finds).cast()) };
    found
}

/// The definition that the program's own references get.
pub fn first(name: &str) -> Option<Symbol> {
    find_map(|image| image.symbol(name))
}

/// The definition that the runtime's hides. If the runtime was loaded late and hides none, the program's.
pub fn next(name: &str) -> Option<Symbol> {
    let mut passed = false;
    let later = find_map(|image| {
        let is_later = passed;
        passed |= image.holds_runtime();
        if is_later { image.symbol(name) } else { None }
    });
    later.or_else(|| first(name).filter(|symbol| !symbol.image.holds_runtime()))
}

/// The address of [`first`], or 0.
pub fn address(name: &str) -> usize {
    first(name).map_or(0, Symbol::address)
}

impl Image {
    unsafe fn of(info: &libc::dl_phdr_info) -> Option<Self> {
        let bias = info.dlpi_addr as usize;
        // SAFETY: the caller gives the loader's description of a module, whose dynamic section ends with a zero tag.
        unsafe {
            // The kernel's own library is listed, but not searched.
            if bias != 0 && bias == libc::getauxval(libc::AT_SYSINFO_EHDR) as usize {
                return None;
            }
            let segments = core::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let dynamic = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
            let mut entry = (bias + dynamic.p_vaddr as usize) as *const [usize; 2];
            let null = core::ptr::null_mut::<u8>();
            let (mut symbols, mut names, mut versions, mut gnu_hash, mut hash) = (null, null, null, null, null);
            while let [tag @ (1..), value] = *entry {
                // The loader relocates the section only if it is writable.
                let table = if value < bias { value + bias } else { value } as *mut u8;
                match tag {
                    DT_SYMTAB => symbols = table,
                    DT_STRTAB => names = table,
                    DT_VERSYM => versions = table,
                    DT_GNU_HASH => gnu_hash = table,
                    DT_HASH => hash = table,
                    _ => {}
                }
                entry = entry.add(1);
            }
            let (symbols, versions, gnu_hash, hash) = (symbols.cast(), versions.cast(), gnu_hash.cast(), hash.cast());
            Some(Self { bias, segments, symbols, names, versions, gnu_hash, hash })
        }
    }

    fn segment_at(&self, address: usize) -> Option<&Elf64_Phdr> {
        let offset = address.wrapping_sub(self.bias) as u64;
        self.segments.iter().find(|it| it.p_type == libc::PT_LOAD && offset.wrapping_sub(it.p_vaddr) < it.p_memsz)
    }

    pub fn start(&self) -> usize {
        let first = self.segments.iter().find(|segment| segment.p_type == libc::PT_LOAD);
        self.bias.wrapping_add(first.map_or(0, |segment| segment.p_vaddr as usize))
    }

    pub fn holds_runtime(&self) -> bool {
        self.segment_at(address as *const () as usize).is_some()
    }

    /// The buckets of the GNU hash table, and the hash of each symbol by its index.
    fn buckets(&self) -> Option<(&'static [u32], *const u32)> {
        // SAFETY: the table is four counts, a Bloom filter of 64-bit words, the buckets and the hashes.
        unsafe {
            let [count, unhashed, filter_words, _] = self.gnu_hash.cast::<[u32; 4]>().as_ref()?.map(|it| it as usize);
            let buckets = self.gnu_hash.add(4 + 2 * filter_words);
            Some((core::slice::from_raw_parts(buckets, count), buckets.add(count).wrapping_sub(unhashed)))
        }
    }

    /// The indices that may define a name with this hash, or any name.
    fn indices(&self, hash: Option<u32>) -> Range<usize> {
        let Some((buckets, hashes)) = self.buckets() else {
            // SAFETY: the second word of the older table counts the symbols.
            return 0..if self.hash.is_null() { 0 } else { unsafe { *self.hash.add(1) as usize } };
        };
        let chosen = match hash {
            Some(hash) if !buckets.is_empty() => core::slice::from_ref(&buckets[hash as usize % buckets.len()]),
            _ => buckets,
        };
        let mut starts = chosen.iter().map(|&start| start as usize).filter(|&start| start != 0);
        let Some(first) = starts.next() else { return 0..0 };
        let mut last = starts.next_back().unwrap_or(first);
        // SAFETY: the hash of a bucket's last symbol has its lowest bit set.
        while unsafe { *hashes.wrapping_add(last) } & 1 == 0 {
            last += 1;
        }
        first..last + 1
    }

    fn defined(self, hash: Option<u32>) -> impl Iterator<Item = Symbol> {
        let symbols = self.indices(hash).map(move |index| Symbol { image: self, index });
        symbols.filter(|symbol| symbol.entry().st_shndx != 0 && symbol.kind() != STT_FILE)
    }

    pub fn definitions(self) -> impl Iterator<Item = Symbol> {
        self.defined(None)
    }

    /// The default version of a name, or else an old one.
    pub fn symbol(self, name: &str) -> Option<Symbol> {
        let hash = name.bytes().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        self.defined(Some(hash)).filter(|symbol| symbol.is_named(name)).min_by_key(Symbol::is_old)
    }
}

impl Symbol {
    fn entry(&self) -> &Elf64_Sym {
        // SAFETY: an index from the module's hash table.
        unsafe { &*self.image.symbols.add(self.index) }
    }

    fn kind(&self) -> u8 {
        self.entry().st_info & 0xf
    }

    fn is_old(&self) -> bool {
        // SAFETY: the table has a version for each symbol.
        !self.image.versions.is_null() && unsafe { *self.image.versions.add(self.index) } & VERSYM_HIDDEN != 0
    }

    fn spelling(&self) -> *const u8 {
        self.image.names.wrapping_add(self.entry().st_name as usize)
    }

    fn is_named(&self, name: &str) -> bool {
        // SAFETY: a C string, up to its first difference. Volatile reads are not made into a call of `memcmp`.
        name.bytes().chain([0]).enumerate().all(|(at, byte)| unsafe { self.spelling().add(at).read_volatile() } == byte)
    }

    /// Unlike the rest, it calls `strlen`.
    pub fn name(&self) -> &'static str {
        crate::report::string(self.spelling().cast())
    }

    pub fn is_beside_runtime(&self) -> bool {
        self.image.holds_runtime()
    }

    pub fn address(self) -> usize {
        let address = self.image.bias.wrapping_add(self.entry().st_value as usize);
        if self.kind() != STT_GNU_IFUNC {
            return address;
        }
        // SAFETY: such a symbol names the function that chooses the real one, on AArch64 by what the processor has.
        unsafe { core::mem::transmute::<usize, extern "C" fn(u64) -> usize>(address)(libc::getauxval(libc::AT_HWCAP)) }
    }

    pub fn extent(self) -> Range<usize> {
        self.address()..self.address() + self.entry().st_size as usize
    }

    /// Makes the loader bind later references to this symbol to another function.
    pub fn redirect(self, function: usize) {
        self.rewrite(STT_FUNC, function.wrapping_sub(self.image.bias) as u64);
    }

    /// Makes the loader pass over this symbol from now on.
    pub fn hide(self) {
        self.rewrite(STT_FILE, self.entry().st_value);
    }

    fn rewrite(self, kind: u8, value: u64) {
        let entry = self.image.symbols.wrapping_add(self.index);
        let Some(segment) = self.image.segment_at(entry as usize) else { return };
        let rights = [(libc::PF_R, libc::PROT_READ), (libc::PF_W, libc::PROT_WRITE), (libc::PF_X, libc::PROT_EXEC)];
        let protection = rights.iter().filter(|(flag, _)| segment.p_flags & flag != 0).map(|(_, right)| right).sum();
        let (page, end) = (entry as usize / space().page * space().page, entry as usize + size_of::<Elf64_Sym>());
        // SAFETY: a private copy of the module's table, which is left as protected as it was.
        unsafe {
            let protect = |protection: c_int| syscall(libc::SYS_mprotect, [page, end - page, protection as usize]) == 0;
            if protect(protection | libc::PROT_WRITE) {
                ((*entry).st_value, (*entry).st_info) = (value, (*entry).st_info & 0xf0 | kind);
                protect(protection);
            }
        }
    }
}
