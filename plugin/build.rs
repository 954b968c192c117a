fn main() {
    // Another release of clang lacks some of the functions that we call. Binding them lazily lets the library load
    // there, so that it can say what is wrong.
    let is_apple = std::env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor == "apple");
    println!("cargo::rustc-cdylib-link-arg=-Wl,{}", if is_apple { "-undefined,dynamic_lookup" } else { "-z,lazy" });
}
