//! The projects, and how each is configured.

use super::{Build, Origin, Project};
use anyhow::{Context, Result};

/// The release that the annotation in `test/fixtures/types` is checked against.
pub static LUA_5_4_0: Project = Project {
    name: "lua-5.4.0",
    origin: Origin::Crate("lua-src", "540.0.0", "lua-5.4.0"),
    build: Build::Files(&[], &["-DLUA_USE_LINUX"]),
};

pub static PROJECTS: &[Project] = &[
    Project {
        name: "lua",
        origin: Origin::Crate("lua-src", "551.1.1", "lua-5.4.9"),
        build: Build::Files(&[], &["-DLUA_USE_LINUX"]),
    },
    Project {
        name: "zlib",
        origin: Origin::Crate("libz-sys", "1.1.33", "src/zlib"),
        build: Build::Files(&[], &["-DHAVE_UNISTD_H", "-D_LARGEFILE64_SOURCE"]),
    },
    Project {
        name: "bzip2",
        origin: Origin::Crate("bzip2-sys", "0.1.13", "bzip2-1.0.8"),
        build: Build::Files(
            &[
                "blocksort.c",
                "bzip2.c",
                "bzlib.c",
                "compress.c",
                "crctable.c",
                "decompress.c",
                "huffman.c",
                "randtable.c",
            ],
            &["-D_FILE_OFFSET_BITS=64"],
        ),
    },
    Project {
        name: "sqlite",
        origin: Origin::Crate("libsqlite3-sys", "0.41.0", "sqlite3"),
        build: Build::Files(&["sqlite3.c"], &[]),
    },
    Project {
        name: "libgit2",
        origin: Origin::Crate("libgit2-sys", "0.19.0", "libgit2"),
        build: Build::CMake(&[
            "-DBUILD_TESTS=OFF",
            "-DUSE_HTTPS=OFF",
            "-DUSE_SSH=OFF",
            "-DUSE_AUTH_NTLM=OFF",
            "-DUSE_NTLMCLIENT=OFF",
        ]),
    },
    Project {
        name: "leveldb",
        origin: Origin::Crate("leveldb-sys", "2.0.9", "deps/leveldb-1.22"),
        build: Build::CMake(&["-DLEVELDB_BUILD_TESTS=OFF", "-DLEVELDB_BUILD_BENCHMARKS=OFF"]),
    },
    Project {
        name: "googletest",
        origin: Origin::Package("googletest", "/usr/src/googletest"),
        build: Build::CMake(&["-Dgtest_build_samples=ON"]),
    },
];

/// A large project that the rules were not tuned on. Its findings have no verdicts.
pub static OPENSSL: Project = Project {
    name: "openssl",
    origin: Origin::Crate("openssl-src", "400.1.1", "openssl"),
    build: Build::Make(
        "perl Configure no-asm no-shared no-module no-tests no-docs; make build_generated; \
         echo 'sources: $(filter-out doc/%,$(GENERATED))' | make -f Makefile -f - sources",
    ),
};

/// Two more that nothing was tuned to, whose sources the benchmarks build by themselves.
pub static ZSTD: Project = Project {
    name: "zstd",
    origin: Origin::Crate("zstd-sys", "2.2.1", "zstd/lib"),
    build: Build::Files(&["common", "compress", "decompress"], &["-DZSTD_DISABLE_ASM"]),
};
pub static JSON: Project = Project {
    name: "nlohmann",
    origin: Origin::Package("nlohmann-json3-dev", "/usr/include/nlohmann"),
    build: Build::Files(&[], &[]),
};

/// Debian's source packages whose patches fix bugs, for `lab history`.
pub static PATCHED: &[Project] = &[
    Project {
        name: "debian-libxml2",
        origin: Origin::Source("libxml2", "2.9.14+dfsg-1.3~deb12u6"),
        build: Build::CMake(&["-DLIBXML2_WITH_PYTHON=OFF", "-DLIBXML2_WITH_TESTS=OFF", "-DLIBXML2_WITH_LZMA=OFF"]),
    },
    Project {
        name: "debian-tiff",
        origin: Origin::Source("tiff", "4.5.0-6+deb12u4"),
        build: Build::CMake(&["-Dtiff-tests=OFF", "-Dtiff-contrib=OFF", "-Dtiff-docs=OFF", "-Dlzma=OFF", "-Dzstd=OFF"]),
    },
    Project {
        name: "debian-openjpeg",
        origin: Origin::Source("openjpeg2", "2.5.0-2+deb12u3"),
        build: Build::CMake(&["-DBUILD_SHARED_LIBS=OFF", "-DCMAKE_DISABLE_FIND_PACKAGE_TIFF=ON"]),
    },
    Project {
        name: "debian-libde265",
        origin: Origin::Source("libde265", "1.0.11-1+deb12u2"),
        build: Build::CMake(&["-DENABLE_SDL=OFF", "-DDISABLE_SSE=ON"]),
    },
];

/// Projects whose test suites `lab switch` runs under the sanitizers' flags.
pub static SANITIZED: &[Project] = &[
    debian("expat", "2.5.0-1+deb12u2", Build::Files(&[], &[])),
    debian("cmark", "0.30.2-6", Build::CMake(&[])),
    debian("brotli", "1.0.9-2", Build::CMake(&[])),
    debian("pcre2", "10.42-1", Build::CMake(&[])),
    debian("jansson", "2.14-2", Build::CMake(&["-DJANSSON_BUILD_DOCS=OFF"])),
    debian("xz-utils", "5.4.1-1+deb12u1", Build::CMake(&[])),
];

/// Projects that only `lab bench runtime` builds.
static WORKLOADS: &[Project] = &[
    debian("mujs", "1.3.2-1", Build::Files(&["one.c"], &[])),
    debian(
        "libyaml",
        "0.2.5-1",
        Build::Files(
            &["src"],
            &[
                "-Iinclude",
                "-DYAML_VERSION_MAJOR=0",
                "-DYAML_VERSION_MINOR=2",
                "-DYAML_VERSION_PATCH=5",
                "-DYAML_VERSION_STRING=\"0.2.5\"",
            ],
        ),
    ),
    debian("tinyxml2", "9.0.0+dfsg-3.1", Build::Files(&["tinyxml2.cpp"], &[])),
    debian("civetweb", "1.15+dfsg-4", Build::Files(&["src/civetweb.c"], &["-Iinclude", "-DNO_SSL", "-DNO_CGI"])),
    debian("jimtcl", "0.81+dfsg0-2", Build::Files(&["autosetup/jimsh0.c"], &["-Dmain=shell_main"])),
    debian("pugixml", "1.13-0.2", Build::Files(&["src/pugixml.cpp"], &[])),
    debian(
        "giflib",
        "5.2.1-2.5+deb12u1",
        Build::Files(
            &["dgif_lib.c", "egif_lib.c", "gif_err.c", "gif_hash.c", "gifalloc.c", "openbsd-reallocarray.c"],
            &[],
        ),
    ),
    debian("http-parser", "2.9.4-5", Build::Files(&["http_parser.c"], &[])),
    debian(
        "libjsoncpp",
        "1.9.5-4",
        Build::Files(
            &["src/lib_json/json_reader.cpp", "src/lib_json/json_value.cpp", "src/lib_json/json_writer.cpp"],
            &["-Iinclude"],
        ),
    ),
];

const fn debian(name: &'static str, version: &'static str, build: Build) -> Project {
    Project { name, origin: Origin::Source(name, version), build }
}

/// The named projects, or all of [`PROJECTS`] if none is named.
pub fn projects(names: &[String]) -> Result<Vec<&'static Project>> {
    if names.is_empty() { Ok(PROJECTS.iter().collect()) } else { names.iter().map(|name| project(name)).collect() }
}

pub fn project(name: &str) -> Result<&'static Project> {
    let all = || PROJECTS.iter().chain([&OPENSSL, &ZSTD]).chain(SANITIZED).chain(WORKLOADS);
    let known = || all().map(|project| project.name).collect::<Vec<_>>().join(", ");
    all().find(|project| project.name == name).with_context(|| format!("no project `{name}` among {}", known()))
}
