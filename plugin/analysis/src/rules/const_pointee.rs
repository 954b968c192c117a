super::const_parameter::const_rule!(
    "PointerConstOnly",
    "Const pointer that could point to const",
    Passing::Pointer { to_const: false, itself_const: true },
    "put `const` before the `*` as well as after it"
);
