//! The signatures of libc's functions and the sizes of its types, as `bindgen` reads them from the system's headers.

use anyhow::Result;
use coretrace_abi::machine::Machine;
use std::collections::HashMap;
use syn::{Expr, FnArg, ForeignItem, Item, Lit, ReturnType, Stmt};

const HEADERS: &str = "arpa/inet.h dirent.h execinfo.h fcntl.h glob.h grp.h ifaddrs.h libintl.h locale.h mntent.h \
    net/if.h netdb.h poll.h pthread.h pwd.h regex.h sched.h semaphore.h signal.h spawn.h stdio.h stdlib.h string.h \
    sys/epoll.h sys/eventfd.h sys/resource.h sys/socket.h sys/stat.h sys/statfs.h sys/statvfs.h sys/sysinfo.h sys/time.h \
    sys/timerfd.h sys/times.h sys/utsname.h sys/xattr.h termios.h time.h unistd.h utmp.h utmpx.h wchar.h wordexp.h";

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Void,
    Char,
    Number {
        bytes: usize,
        signed: bool,
    },
    Pointer(Box<Type>),
    /// Its size is `None` if the headers do not define it, or if programs make none of their own.
    Record(Option<usize>),
}

impl Type {
    pub fn size(&self) -> Option<usize> {
        match *self {
            Self::Void | Self::Char => None,
            Self::Number { bytes, .. } => Some(bytes),
            Self::Pointer(_) => Some(size_of::<usize>()),
            Self::Record(size) => size,
        }
    }
}

pub struct Signature {
    pub parameters: Vec<Type>,
    pub result: Type,
}

#[derive(Default)]
pub struct Headers {
    functions: HashMap<String, syn::Signature>,
    aliases: HashMap<String, syn::Type>,
    sizes: HashMap<String, usize>,
}

/// The first of the layout's assertions, which has the form `["Size of NAME"][size_of::<NAME>() - SIZE];`.
fn asserted_size(assertions: &Expr) -> Option<(String, usize)> {
    let Expr::Block(block) = assertions else { return None };
    let Stmt::Expr(Expr::Index(index), _) = block.block.stmts.first()? else { return None };
    let (Expr::Array(label), Expr::Binary(difference)) = (&*index.expr, &*index.index) else { return None };
    let (Expr::Lit(label), Expr::Lit(size)) = (label.elems.first()?, &*difference.right) else { return None };
    let (Lit::Str(label), Lit::Int(size)) = (&label.lit, &size.lit) else { return None };
    Some((label.value().strip_prefix("Size of ")?.to_owned(), size.base10_parse().ok()?))
}

impl Headers {
    pub fn read(machine: Machine) -> Result<Self> {
        let includes: String = HEADERS.split_whitespace().map(|name| format!("#include <{name}>\n")).collect();
        // As C++, in which the address of a socket is a plain pointer.
        let builder = bindgen::builder().header_contents("libc.hpp", &includes).clang_arg("-nostdinc++");
        let builder = builder.clang_arg(format!("--target={}-linux-gnu", machine.name()));
        let mut headers = Self::default();
        for item in syn::parse_file(&builder.formatter(bindgen::Formatter::None).generate()?.to_string())?.items {
            match item {
                Item::Type(alias) => _ = headers.aliases.insert(alias.ident.to_string(), *alias.ty),
                Item::Const(assertions) => headers.sizes.extend(asserted_size(&assertions.expr)),
                Item::ForeignMod(block) => {
                    headers.functions.extend(block.items.into_iter().filter_map(|item| match item {
                        ForeignItem::Fn(function) => Some((function.sig.ident.to_string(), function.sig)),
                        _ => None,
                    }))
                }
                _ => {}
            }
        }
        Ok(headers)
    }

    pub fn signature(&self, name: &str) -> Option<Signature> {
        let function = self.functions.get(name)?;
        let parameters = function.inputs.iter().filter_map(|parameter| match parameter {
            FnArg::Typed(parameter) => Some(self.resolve(&parameter.ty)),
            FnArg::Receiver(_) => None,
        });
        let result = match &function.output {
            ReturnType::Default => Type::Void,
            ReturnType::Type(_, ty) => self.resolve(ty),
        };
        Some(Signature { parameters: parameters.collect(), result })
    }

    fn resolve(&self, ty: &syn::Type) -> Type {
        let name = match ty {
            syn::Type::Ptr(pointer) => return Type::Pointer(Box::new(self.resolve(&pointer.elem))),
            syn::Type::Path(path) => path.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default(),
            _ => return Type::Record(None),
        };
        let number = |bytes, signed| Type::Number { bytes, signed };
        match name.as_str() {
            "c_void" => Type::Void,
            "c_char" => Type::Char,
            "c_int" => number(4, true),
            "c_uint" => number(4, false),
            "c_long" | "isize" => number(8, true),
            "c_ulong" | "usize" | "f64" => number(8, false),
            "_IO_FILE" => Type::Record(None),
            _ => self.aliases.get(&name).map_or(Type::Record(self.sizes.get(&name).copied()), |ty| self.resolve(ty)),
        }
    }
}
