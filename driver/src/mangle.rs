//! Names in the Itanium C++ ABI, which clang and GCC use on Linux.

use anyhow::{Result, ensure};

pub use coretrace_finding::words::demangle;

const BUILT_IN: &str = "void=v,bool=b,char=c,signed char=a,unsigned char=h,short=s,unsigned short=t,int=i,unsigned=j,\
    unsigned int=j,long=l,unsigned long=m,long long=x,unsigned long long=y,float=f,double=d,long double=e,wchar_t=w,\
    char8_t=Du,char16_t=Ds,char32_t=Di,size_t=m,std::size_t=m,ssize_t=l,ptrdiff_t=l,int8_t=a,uint8_t=h,int16_t=s,\
    uint16_t=t,int32_t=i,uint32_t=j,int64_t=l,uint64_t=m,...=z";

/// libstdc++'s, which brings five other components that later names could refer to.
const STRING: &str = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";

pub fn is_mangled(name: &str) -> bool {
    demangle(name) != name
}

/// The linker's name for `namespace::name(parameters)` on 64-bit Linux. A parameter is a built-in type, `std::string` or
/// a class's qualified name, with any `const`, `*`, `&` and `&&`. Templates are refused.
///
/// ```
/// let name = coretrace_driver::mangle::mangle_function("utils", "init", &[]).unwrap();
/// assert_eq!(name, "_ZN5utils4initEv");
/// ```
pub fn mangle_function(namespace: &str, name: &str, parameters: &[&str]) -> Result<String> {
    let mut mangler = Mangler::default();
    let name = name.trim_end_matches("()");
    let mut mangled = "_Z".to_owned() + &mangler.name(&format!("{namespace}::{name}"))?;
    mangler.seen.pop(); // A function is not a component that can be referred to.
    for parameter in if parameters.is_empty() { &["void"] } else { parameters } {
        mangled += &mangler.parameter(parameter)?;
    }
    Ok(mangled)
}

#[derive(Default)]
struct Mangler {
    /// The components so far, which are not spelled twice.
    seen: Vec<String>,
}

impl Mangler {
    fn reference(&self, component: &str) -> Option<String> {
        let mut digits = String::new();
        let mut rest = self.seen.iter().position(|seen| seen == component)?.checked_sub(1);
        while let Some(number) = rest {
            digits.insert(0, char::from_digit(number as u32 % 36, 36)?.to_ascii_uppercase());
            rest = Some(number / 36).filter(|&higher| higher > 0);
        }
        Some(format!("S{digits}_"))
    }

    fn name(&mut self, qualified: &str) -> Result<String> {
        let parts: Vec<_> = qualified.trim_start_matches("::").split("::").collect();
        let plain = |part: &&str| part.starts_with(|c: char| !c.is_ascii_digit()) && part.chars().all(is_word);
        ensure!(parts.iter().all(plain) && parts[0] != "std", "cannot mangle `{}`", parts.join("::"));
        let mut spelled = String::new();
        for (index, part) in parts.iter().enumerate() {
            let component = parts[..=index].join("::");
            match self.reference(&component) {
                Some(reference) if index + 1 == parts.len() => return Ok(reference),
                Some(reference) => spelled = reference,
                None => {
                    spelled += &format!("{}{part}", part.len());
                    self.seen.push(component);
                }
            }
        }
        Ok(if parts.len() > 1 { format!("N{spelled}E") } else { spelled })
    }

    fn parameter(&mut self, text: &str) -> Result<String> {
        let spaced = text.replace("&&", " @ ").replace('&', " & ").replace('*', " * ");
        let words: Vec<_> = spaced.split_whitespace().collect();
        let (base, outer) = words.split_at(words.iter().position(|word| "*&@".contains(word)).unwrap_or(words.len()));
        let mut layers = String::from(if base.contains(&"const") { "K" } else { "" });
        for &word in outer {
            let code = [("*", 'P'), ("&", 'R'), ("@", 'O'), ("const", 'K')].into_iter().find(|code| code.0 == word);
            layers.insert(0, code.ok_or_else(|| anyhow::anyhow!("cannot mangle `{text}`"))?.1);
        }
        let base: Vec<_> = base.iter().copied().filter(|word| !["const", "struct", "class"].contains(word)).collect();
        // The parameter's own constness is no part of the function's type.
        self.layered(layers.trim_start_matches('K'), &base.join(" "))
    }

    fn layered(&mut self, layers: &str, base: &str) -> Result<String> {
        let built_in = BUILT_IN.split(',').find_map(|pair| pair.strip_prefix(base)?.strip_prefix('='));
        let component = format!("{layers} {}", built_in.unwrap_or(base));
        if let Some(reference) = self.reference(&component) {
            return Ok(reference);
        }
        let spelled = match (layers.split_at_checked(1), built_in) {
            (Some((outermost, inner)), _) => outermost.to_owned() + &self.layered(inner, base)?,
            (None, Some(code)) => return Ok(code.to_owned()),
            (None, None) if base != "std::string" => return self.name(base),
            (None, None) => {
                self.seen.extend(std::iter::repeat_n(String::new(), 5));
                STRING.to_owned()
            }
        };
        self.seen.push(component);
        Ok(spelled)
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
