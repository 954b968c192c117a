//! Names the C++ library's functions as the standard does, whichever library declares them.

use crate::files::has_library_name;
use coretrace_ir::{ArgumentKind, LibraryFunction, Referent, TemplateArgument};
use coretrace_llvm::read::{Demangled, Shape, Unit, Value};
use rustc_hash::FxHashMap;

/// Those of libc++, then libstdc++'s, which also say nothing that a program can see.
const LIBCXX_NAMESPACES: [&str; 4] = ["__1", "__2", "__ndk1", "__Cr"];
const HIDDEN_NAMESPACES: [&str; 6] = ["__cxx11", "__cxx1998", "__detail", "__fs", "__n4861", "_V2"];

/// The classes whose references are to their first template argument.
const HOLDERS: [&str; 7] = ["array", "contiguous_iterator", "map", "optional", "span", "unordered_map", "vector"];

/// The public name of a class that a library keeps a part of the standard's interface in.
fn public_class(class: &str) -> &str {
    match class {
        "__normal_iterator" | "__wrap_iter" => "contiguous_iterator",
        "_List_iterator" | "_List_const_iterator" | "_Rb_tree_iterator" | "_Rb_tree_const_iterator" => "node_iterator",
        "_Node_iterator" | "_Node_const_iterator" | "_Node_iterator_base" => "node_iterator",
        "__list_iterator" | "__list_const_iterator" | "__tree_iterator" | "__tree_const_iterator" => "node_iterator",
        "__map_iterator" | "__map_const_iterator" | "__hash_iterator" | "__hash_const_iterator" => "node_iterator",
        "__hash_map_iterator" | "__hash_map_const_iterator" => "node_iterator",
        "_Deque_iterator" | "__deque_iterator" => "deque_iterator",
        "_List_base" | "__list_imp" => "list",
        "__shared_ptr" | "__shared_ptr_access" => "shared_ptr",
        "__weak_ptr" => "weak_ptr",
        "__optional_storage_base" => "optional",
        _ => class.strip_prefix("basic_").unwrap_or(class),
    }
}

/// Splits text at a separator that lies outside all brackets.
fn split<'t>(text: &'t str, separator: &str) -> Vec<&'t str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0_u32);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ if depth == 0 && at >= start && text.as_bytes()[at..].starts_with(separator.as_bytes()) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
    }
    parts.extend((start < text.len()).then(|| &text[start..]));
    parts
}

/// A class or a namespace of the library.
struct Scope<'t> {
    /// Its public name, without `std::`.
    name: String,
    arguments: Vec<&'t str>,
    is_libcxx: bool,
}

impl<'t> Scope<'t> {
    fn read(text: &'t str) -> Option<Self> {
        let parts = split(text, "::");
        let (&("std" | "__gnu_cxx"), inner) = parts.split_first()? else { return None };
        let is_inline = |part: &str| LIBCXX_NAMESPACES.contains(&part) || HIDDEN_NAMESPACES.contains(&part);
        let bare = |part: &'t str| part.split(['<', '[']).next().unwrap_or(part);
        let names: Vec<_> = inner.iter().filter(|part| !is_inline(part)).map(|part| public_class(bare(part))).collect();
        let listed = inner.last().and_then(|last| last.split_once('<')?.1.strip_suffix('>'));
        let arguments = listed.map_or(Vec::new(), |list| split(list.trim_end(), ", "));
        // These are laid out otherwise than the rest of their template.
        let variant = match (&names[..], &arguments[..]) {
            (["string"], _) if inner.len() == 1 => "counted_",
            (["vector"], ["bool", ..]) => "bit_",
            (["unique_ptr"], [_, deleter]) if Scope::read(deleter).is_none_or(|it| it.name != "default_delete") => {
                "custom_"
            }
            (["span"], [_, extent]) if !["18446744073709551615ul", "4294967295u"].contains(extent) => "fixed_",
            _ => "",
        };
        let is_libcxx = inner.first().is_some_and(|first| LIBCXX_NAMESPACES.contains(first));
        Some(Self { name: format!("{variant}{}", names.join("::")), arguments, is_libcxx })
    }

    /// An iterator's first argument is a pointer to its element.
    fn element(&self) -> Option<&'t str> {
        let first = *self.arguments.first()?;
        Some(unqualified(if self.name == "contiguous_iterator" { first.strip_suffix('*')? } else { first }))
    }
}

fn unqualified(ty: &str) -> &str {
    ty.trim_end_matches(" const")
}

/// A type without its reference, and that.
fn unreferenced(ty: &str) -> (&str, &str) {
    let (referent, reference) = ty.split_at(ty.trim_end_matches('&').len());
    (unqualified(referent), reference)
}

fn is_character(ty: &str) -> bool {
    ["char", "wchar_t", "char8_t", "char16_t", "char32_t"].contains(&ty)
}

/// The word for a parameter of a function of `class`, which the text `own` spells.
fn word(parameter: &str, own: &str, class: &Scope) -> String {
    let (ty, reference) = unreferenced(parameter);
    let word = match ty {
        "unsigned long" | "unsigned int" | "unsigned long long" if reference.is_empty() => "size",
        _ if ty == own => "self",
        _ if ty.strip_suffix('*').map(unqualified).is_some_and(is_character) && reference.is_empty() => "text",
        _ if Some(ty) == class.element() => "T",
        "std::nullptr_t" => "nullptr",
        _ if ty.ends_with('*') => "pointer",
        _ => {
            return match Scope::read(ty).map(|scope| scope.name) {
                Some(name) if name == "contiguous_iterator" || name == "node_iterator" => {
                    format!("iterator{reference}")
                }
                Some(name) if name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_') => name + reference,
                _ => format!("other{reference}"),
            };
        }
    };
    format!("{word}{reference}")
}

fn referent(function: Value, parameter: Option<u32>) -> Referent {
    let [bytes, align] = ["dereferenceable", "align"].map(|name| function.attribute_number(parameter, name));
    Referent { bytes, align }
}

/// Describes the functions of one module.
pub struct Library<'m> {
    unit: Unit<'m>,
    /// The sizes of types, as far as some function's references show them.
    sizes: FxHashMap<String, u64>,
}

/// A function whose element is to be given its size once all have been seen.
pub struct Described {
    function: LibraryFunction,
    element: String,
}

impl<'m> Library<'m> {
    pub fn new(unit: Unit<'m>) -> Self {
        Self { unit, sizes: FxHashMap::default() }
    }

    pub fn describe(&mut self, function: Value<'m>, symbol: &str) -> Option<Described> {
        let is_wanted = has_library_name(symbol) && !symbol.starts_with("_ZZ");
        let Demangled { scope, base, parameters, is_structor } = is_wanted.then(|| Demangled::new(symbol))??;
        let class = Scope::read(&scope)?;
        let method = match base.strip_prefix("operator ").and_then(Scope::read) {
            _ if is_structor => {
                let tilde = if base.starts_with('~') { "~" } else { "" };
                format!("{tilde}{}", class.name.rsplit("::").next()?)
            }
            Some(converted) => format!("operator {}", converted.name),
            None => base,
        };
        // No program names these, and a contract stands for all that its function calls.
        if class.name.starts_with('_') || class.name.is_empty() && method.starts_with('_') {
            return None;
        }
        let listed = split(parameters.strip_prefix('(')?.strip_suffix(')')?, ", ");
        let mut words: Vec<_> = listed.iter().map(|parameter| word(parameter, &scope, &class)).collect();
        words.pop_if(|last| last == "allocator&");
        let returns_in_place = function.parameter_has(0, "sret");
        let this = u32::from(returns_in_place);
        let is_packed = |(index, parameter): (u32, Value)| {
            function.parameter_has(index, "byval") || matches!(parameter.ty().shape(), Shape::Array { .. })
        };
        if (0..).zip(function.parameters()).any(is_packed) {
            words = vec!["packed".to_owned()];
        }
        let result = referent(function, None);
        let shown = match (method.as_str(), words.first().map(String::as_str)) {
            ("operator[]" | "operator*" | "front" | "back" | "at", _) if !class.name.ends_with("map") => result,
            (_, Some("T&" | "T&&")) => referent(function, Some(this + 1)),
            _ => Referent::default(),
        };
        if let Some(element) = class.element().filter(|_| shown.bytes != 0 && HOLDERS.contains(&&*class.name)) {
            self.sizes.entry(element.to_owned()).or_insert(shown.size());
        }
        let mut scopes = listed.iter().filter_map(|parameter| Scope::read(unreferenced(parameter).0));
        let given = class.name.is_empty().then(|| scopes.find(|it| !it.arguments.is_empty())).flatten();
        let template = given.as_ref().unwrap_or(&class);
        let (element, second) = (template.element().unwrap_or_default(), template.arguments.get(1));
        let function = LibraryFunction {
            name: ["std", &class.name, &method].into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("::"),
            parameters: words.join(", "),
            is_const: symbol.starts_with("_ZNK"),
            returns_in_place,
            is_libcxx: class.is_libcxx,
            arguments: [self.argument(element), self.argument(second.copied().map_or("", unqualified))],
            object: if class.name.is_empty() { Referent::default() } else { referent(function, Some(this)) },
            result,
        };
        Some(Described { function, element: element.to_owned() })
    }

    pub fn finish(&self, Described { mut function, element }: Described) -> LibraryFunction {
        if let Some(&size) = self.sizes.get(&element) {
            function.arguments[0].size = size;
        }
        function
    }

    fn argument(&self, ty: &str) -> TemplateArgument {
        let word = u64::from(self.unit.pointer_bytes());
        let (kind, size) = match ty.trim_start_matches("unsigned ").trim_start_matches("signed ") {
            "bool" | "char" | "char8_t" | "std::byte" => (ArgumentKind::Scalar, 1),
            "short" | "char16_t" => (ArgumentKind::Scalar, 2),
            "int" | "float" | "char32_t" => (ArgumentKind::Scalar, 4),
            "long long" | "double" => (ArgumentKind::Scalar, 8),
            "wchar_t" => (ArgumentKind::Scalar, self.unit.wchar_bytes().unwrap_or(4).into()),
            _ if ty.ends_with('*') || ty == "long" || ty == "unsigned long" => (ArgumentKind::Scalar, word),
            _ if let Ok(number) = ty.trim_end_matches(['u', 'l']).parse() => (ArgumentKind::Constant, number),
            _ => match Scope::read(ty).as_ref().map(|scope| scope.name.as_str()) {
                Some("unique_ptr") => (ArgumentKind::UniquePointer, word),
                Some("shared_ptr") => (ArgumentKind::SharedPointer, 2 * word),
                Some("string" | "vector") => (ArgumentKind::Sequence, 0),
                _ => (ArgumentKind::Other, 0),
            },
        };
        TemplateArgument { kind, size }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_libraries_spell_a_parameter_alike() {
        for (own, iterator) in [
            (
                "std::vector<a::B<int, 2>, std::allocator<a::B<int, 2>>>",
                "__gnu_cxx::__normal_iterator<a::B<int, 2>*, X>",
            ),
            (
                "std::__1::vector<a::B<int, 2>, std::__1::allocator<a::B<int, 2>>>",
                "std::__1::__wrap_iter<a::B<int, 2>*>",
            ),
        ] {
            let class = Scope::read(own).unwrap();
            let parameters = [iterator, "a::B<int, 2> const&", &format!("{own}&&"), "char const*", "unsigned long"];
            assert_eq!(class.name, "vector");
            assert_eq!(parameters.map(|it| word(it, own, &class)), ["iterator", "T&", "self&&", "text", "size"]);
        }
    }
}
