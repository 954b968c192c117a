//! Memory layouts, with field names from debug information.

use coretrace_ir::{self as ir, Scalar, Table, TypeId, TypeKind};
use coretrace_llvm::front_end::Count;
use coretrace_llvm::read::{Node, Shape, Tag, Type, Unit};
use rustc_hash::FxHashMap;
use std::iter::successors;

pub struct Types<'m> {
    pub table: Table<TypeId, ir::Type>,
    unit: Unit<'m>,
    counts: &'m [Count],
    is_c: bool,
    known: FxHashMap<Type<'m>, TypeId>,
    /// Source structs by their own names and their typedefs', without scope or template arguments.
    structs: Option<FxHashMap<String, Vec<Node<'m>>>>,
}

/// A source type, then each that it stands for once a typedef or a qualifier is taken off.
pub fn layers(ty: Option<Node<'_>>) -> impl Iterator<Item = Node<'_>> {
    successors(ty, |ty| matches!(ty.tag(), Tag::Typedef | Tag::Const | Tag::OtherQualifier).then(|| ty.base())?)
}

/// The struct that a source type is, or is an array of.
fn source_struct(ty: Option<Node<'_>>) -> Option<Node<'_>> {
    let ty = layers(ty).last()?;
    match ty.tag() {
        Tag::Array => source_struct(ty.base()),
        Tag::Struct => Some(ty),
        _ => None,
    }
}

impl<'m> Types<'m> {
    pub fn new(unit: Unit<'m>, counts: &'m [Count]) -> Self {
        let is_c = !unit.functions().chain(unit.globals()).any(|symbol| symbol.name().starts_with("_Z"));
        Self { table: Table::default(), unit, counts, is_c, known: FxHashMap::default(), structs: None }
    }

    /// `None` for `void`.
    pub fn scalar(&self, ty: Type<'m>) -> Option<Scalar> {
        let size = || u32::try_from(self.unit.size_of(ty)).unwrap_or(u32::MAX);
        Some(match ty.shape() {
            Shape::Void => return None,
            Shape::Int { bits: bits @ ..=64 } => Scalar::Int(bits as u8),
            // The unit of a run of bit-fields may end a packed struct, so its padding is not part of it.
            Shape::Int { bits } => Scalar::Other(bits.div_ceil(8)),
            Shape::Pointer => Scalar::Pointer,
            Shape::Float => Scalar::Float(size() as u8),
            Shape::Array { .. } | Shape::Struct { .. } => Scalar::Aggregate(size()),
            _ => Scalar::Other(size()),
        })
    }

    /// `source` is what the source calls the type, where the caller knows: an unnamed struct is found no other way.
    pub fn id(&mut self, ty: Type<'m>, source: Option<Node<'m>>) -> TypeId {
        if let Some(&id) = self.known.get(&ty) {
            return id;
        }
        let kind = match ty.shape() {
            Shape::Int { .. } => TypeKind::Int,
            Shape::Float => TypeKind::Float,
            Shape::Pointer => TypeKind::Pointer,
            Shape::Array { element, count } => TypeKind::Array { element: self.id(element, source), count },
            Shape::Struct { fields } => self.record(ty, fields, source),
            _ => TypeKind::Opaque,
        };
        let id = self.table.push(ir::Type { size: self.unit.size_of(ty), kind });
        self.known.insert(ty, id);
        id
    }

    /// As [`Self::id`], for a global. Clang gives it the type of its initialiser, which is a struct without a name where
    /// that spells out padding, one member of a union, or an array whose tail is zero. This is the declared type again.
    pub fn of_global(&mut self, ty: Type<'m>, source: Option<Node<'m>>) -> TypeId {
        let size = self.unit.size_of(ty);
        let kind = match ty.shape() {
            Shape::Array { element, count } if is_literal(element) => {
                Some(TypeKind::Array { element: self.of_global(element, source), count })
            }
            Shape::Struct { fields: count @ 1.. } if is_literal(ty) => match self.element(ty, count, source) {
                Some(element) => size
                    .checked_div(self.unit.size_of(element))
                    .map(|count| TypeKind::Array { element: self.of_global(element, source), count }),
                None => self.declared_record(ty, count, source),
            },
            _ => None,
        };
        match kind {
            Some(kind) => self.table.push(ir::Type { size, kind }),
            None => self.id(ty, source),
        }
    }

    /// That of an array which is written as `<{ T, T, [N x T] }>`.
    fn element(&self, ty: Type<'m>, count: u32, source: Option<Node<'m>>) -> Option<Type<'m>> {
        let is_array = layers(source).last().map(|source| source.tag() == Tag::Array);
        (ty.is_packed() && count > 1 && is_array != Some(false)).then_some(())?;
        // Each struct has a type of its own, so the first stands for all.
        if let Some(record) = source_struct(source).filter(|_| self.is_c) {
            let first = |outer: &Type<'m>| match outer.shape() {
                Shape::Array { element, .. } => Some(element),
                Shape::Struct { fields: 1.. } => Some(outer.field(0)),
                _ => None,
            };
            let is_record =
                |it: &Type| matches!(it.shape(), Shape::Struct { .. }) && self.unit.size_of(*it) == record.size();
            return successors(Some(ty), first).find(is_record);
        }
        let Shape::Array { element, .. } = ty.field(count - 1).shape() else { return None };
        let is_run = |head: Type| matches!(head.shape(), Shape::Array { element: inner, .. } if inner == element);
        (0..count - 1).map(|index| ty.field(index)).all(|head| head == element || is_run(head)).then_some(element)
    }

    /// The struct as clang names it, if the fields are its members and padding. C++ would need its scope.
    fn declared_record(&mut self, ty: Type<'m>, count: u32, source: Option<Node<'m>>) -> Option<TypeKind> {
        let unit = self.unit;
        let record = source_struct(source).filter(|record| self.is_c && record.size() == unit.size_of(ty))?;
        let typedef = layers(source).filter(|layer| layer.tag() == Tag::Typedef).last();
        let element = layers(source).last().filter(|it| it.tag() == Tag::Array).map(|array| array.base());
        if let Some(element) = element {
            return self.declared_record(ty, count, element);
        }
        let name = Some(record.name()).filter(|name| !name.is_empty()).or(typedef.map(|typedef| typedef.name()));
        let name = format!("struct.{}", name.as_deref().unwrap_or("anon"));
        let places: FxHashMap<_, _> =
            (0..count).map(|at| ((unit.offset_of(ty, at), unit.size_of(ty.field(at))), ty.field(at))).collect();
        let fields = record.elements().filter(|member| member.tag() == Tag::Member).map(|member| {
            let offset = member.offset()?;
            let ty = self.of_global(*places.get(&(offset, member.size()))?, member.base());
            Some(ir::Field { name: member.name().into_owned(), offset, ty, counted_by: None })
        });
        Some(TypeKind::Struct { fields: fields.collect::<Option<_>>()?, name })
    }

    fn record(&mut self, ty: Type<'m>, count: u32, source: Option<Node<'m>>) -> TypeKind {
        let name = ty.name().unwrap_or_default();
        let name = without_number(&name);
        let size = self.unit.size_of(ty);
        // Literal structs are shared between source types, and a union's one field stands for all its members.
        let source = (name.starts_with("struct.") || name.starts_with("class."))
            .then(|| source_struct(source).filter(|found| found.size() == size).or_else(|| self.find(name, ty, count)));
        let members: FxHashMap<_, _> = source.flatten().into_iter().flat_map(members).collect();
        let fields = (0..count).map(|index| {
            let (ty, offset) = (ty.field(index), self.unit.offset_of(ty, index));
            let member = members.get(&(offset, self.unit.size_of(ty)));
            let own = member.map(|member| member.name().into_owned()).unwrap_or_default();
            let is_its = |count: &&Count| count.record == name && count.offset == offset && count.field == own;
            let counted_by = self.counts.iter().find(is_its).map(|count| ir::CountedBy {
                offset: count.count_offset,
                size: count.count_size,
                element_bytes: count.element_size,
                or_null: count.or_null,
            });
            ir::Field { name: own, offset, ty: self.id(ty, member.and_then(|member| member.base())), counted_by }
        });
        TypeKind::Struct { fields: fields.collect(), name: name.to_owned() }
    }

    /// The source struct of this name whose members fit the layout best.
    fn find(&mut self, name: &str, ty: Type<'m>, count: u32) -> Option<Node<'m>> {
        let unit = self.unit;
        let structs = self.structs.get_or_insert_with(|| {
            let mut structs = FxHashMap::<_, Vec<_>>::default();
            for named in unit.source_types() {
                let found = match named.tag() {
                    Tag::Struct => Some(named),
                    Tag::Typedef => source_struct(Some(named)).filter(|found| found.name().is_empty()),
                    _ => None,
                };
                if let Some(found) = found.filter(|found| found.size() != 0) {
                    let name = named.name();
                    structs.entry(name.split('<').next().unwrap_or_default().to_owned()).or_default().push(found);
                }
            }
            structs
        });
        let scoped = name.split_once('.')?.1.trim_end_matches(".base");
        let candidates = structs.get(scoped.rsplit("::").next()?.split('<').next()?)?;
        if let [only] = candidates[..] {
            return Some(only);
        }
        let places: Vec<_> =
            (0..count).map(|index| (unit.offset_of(ty, index), unit.size_of(ty.field(index)))).collect();
        let fits = |candidate: &Node| members(*candidate).all(|(place, _)| places.binary_search(&place).is_ok());
        let size = unit.size_of(ty);
        candidates.iter().copied().filter(|found| found.size() == size || name.ends_with(".base")).find(fits)
    }
}

/// A struct without a name, or an array of such.
fn is_literal(ty: Type<'_>) -> bool {
    match ty.shape() {
        Shape::Array { element, .. } => is_literal(element),
        shape => matches!(shape, Shape::Struct { .. }) && ty.name().is_none(),
    }
}

/// A struct's own members, each with its offset and size.
fn members(record: Node<'_>) -> impl Iterator<Item = ((u64, u64), Node<'_>)> {
    let own = record.elements().filter(|member| member.tag() == Tag::Member && !member.is_artificial());
    own.filter_map(|member| Some(((member.offset()?, member.size()), member)))
}

/// LLVM tells types of one name apart as `struct.Node.12`.
fn without_number(name: &str) -> &str {
    match name.rsplit_once('.') {
        Some((stem, number)) if number.bytes().all(|byte| byte.is_ascii_digit()) => stem,
        _ => name,
    }
}
