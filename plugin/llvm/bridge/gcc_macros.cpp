#include "gcc_macros.h"
#include "coretrace-llvm/src/bridge/front_end.rs.h"

#include "clang/Lex/ExternalPreprocessorSource.h"
#include "llvm/ADT/StringSwitch.h"

using namespace clang;

namespace coretrace {

GccMacros::GccMacros(Preprocessor &preprocessor, Settings given) : preprocessor(preprocessor), settings(std::move(given)) {
  auto define = [&](StringRef name, StringRef number) {
    Token token;
    token.startToken();
    token.setKind(tok::numeric_constant);
    preprocessor.CreateString(number, token);
    MacroInfo *macro = preprocessor.AllocateMacroInfo(token.getLocation());
    macro->setTokens(token, preprocessor.getPreprocessorAllocator());
    macro->setDefinitionEndLoc(token.getLocation());
    hidden[preprocessor.getIdentifierInfo(name)] = macro;
  };
  auto [major, rest] = StringRef(settings.version).split('.');
  define("__GNUC__", major);
  define("__GNUC_MINOR__", rest.split('.').first);
  define("__GNUC_PATCHLEVEL__", rest.split('.').second);
  if (preprocessor.getLangOpts().CPlusPlus)
    define("__GNUG__", major);
  for (StringRef name :
       {"__clang__", "__clang_major__", "__clang_minor__", "__clang_patchlevel__", "__clang_version__", "__llvm__"})
    hidden[preprocessor.getIdentifierInfo(name)] = nullptr;
}

void GccMacros::FileChanged(Location at, FileChangeReason, SrcMgr::CharacteristicKind, FileID) {
  here = at;
  PresumedLoc place = preprocessor.getSourceManager().getPresumedLoc(at);
  // The main file is entered once before the predefined macros are read.
  if (place.isValid() && preprocessor.getPredefinesFileID().isValid())
    show(is_users(place.getFilename()));
}

bool GccMacros::is_users(const char *file) {
  auto [known, is_new] = users_files.try_emplace(file);
  auto holds = [name = StringRef(file)](const std::string &folder) { return name.starts_with(folder + "/"); };
  if (is_new)
    known->second = *file != '<' && llvm::none_of(settings.others, holds) && !is_system_header(rust::String::lossy(file));
  return known->second;
}

void GccMacros::show(bool gcc) {
  if (std::exchange(shows_gcc, gcc) == gcc)
    return;
  for (auto &[name, other] : hidden) {
    if (name->isOutOfDate())
      preprocessor.getExternalSource()->updateOutOfDateIdentifier(*name);
    if (MacroInfo *macro = std::exchange(other, preprocessor.getMacroInfo(name)))
      preprocessor.appendDefMacroDirective(name, macro, here);
    else if (other)
      preprocessor.appendMacroDirective(name, new (preprocessor.getPreprocessorAllocator()) UndefMacroDirective(here));
  }
}

void GccMacros::MacroExpands(const Token &name, const Definition &macro, SourceRange, const MacroArgs *) {
  mattered |= shows_gcc && hidden.contains(name.getIdentifierInfo());
  if (shows_gcc && macro.getMacroInfo()->isBuiltinMacro())
    asked(name.getIdentifierInfo()->getName());
}

// Clang is about to read the operator's argument. That is swapped for a name to which it answers 1 or 0, as GCC does. If
// GCC answers with a standard's date, the operator is multiplied by that.
void GccMacros::asked(StringRef about) {
  StringRef granted = llvm::StringSwitch<StringRef>(about)
                          .Case("__has_attribute", "__noreturn__")
                          .Case("__has_cpp_attribute", "__gnu__::__unused__")
                          .Case("__has_c_attribute", "__gnu__::__unused__")
                          .Case("__has_builtin", "__builtin_trap")
                          .Case("__has_feature", "attribute_analyzer_noreturn")
                          .Case("__has_extension", "attribute_analyzer_noreturn")
                          .Default("");
  if (granted.empty())
    return;
  SmallVector<Token, 8> tokens;
  std::string question = read_argument(tokens, about.ends_with("attribute"));
  if (!question.empty()) {
    question.insert(0, about);
    if (settings.lists_questions && listed.insert(question).second)
      llvm::errs() << "coretrace asks: " + question + "\n";
    if (auto answer = settings.answers.find(question); answer != settings.answers.end()) {
      Token close = tokens.back();
      auto add = [&](tok::TokenKind kind, StringRef text) {
        Token &token = tokens.emplace_back();
        token.startToken();
        token.setKind(kind);
        preprocessor.CreateString(text, token, close.getLocation(), close.getLocation());
        if (kind == tok::identifier)
          token.setIdentifierInfo(preprocessor.getIdentifierInfo(text));
      };
      auto [first, second] = (answer->second == "0" ? StringRef("__coretrace_absent") : granted).split("::");
      tokens.truncate(1);
      add(tok::identifier, first);
      if (!second.empty()) {
        add(tok::coloncolon, "::");
        add(tok::identifier, second);
      }
      tokens.push_back(close);
      if (answer->second.size() > 1) {
        add(tok::star, "*");
        add(tok::numeric_constant, answer->second);
      }
      mattered = true;
    }
  }
  auto stream = std::make_unique<Token[]>(tokens.size());
  llvm::copy(tokens, stream.get());
  preprocessor.EnterTokenStream(std::move(stream), tokens.size(), false, true);
}

std::string GccMacros::read_argument(SmallVectorImpl<Token> &tokens, bool expands) {
  auto next = [&](bool expand) {
    Token token;
    expand ? preprocessor.Lex(token) : preprocessor.LexUnexpandedToken(token);
    return tokens.emplace_back(token);
  };
  if (next(false).isNot(tok::l_paren))
    return "";
  for (std::string text = "(";; text += "::") {
    Token name = next(expands);
    if (name.isAnnotation() || !name.getIdentifierInfo())
      return "";
    text += name.getIdentifierInfo()->getName();
    if (Token after = next(false); after.isNot(tok::coloncolon))
      return after.is(tok::r_paren) ? text + ")" : "";
  }
}

void GccMacros::tested(const Token &name, const Definition &macro) {
  mattered |= shows_gcc && !macro && hidden.lookup(name.getIdentifierInfo());
}

// Nothing tells of a name that is not defined, as in `#if __clang_major__ > 9`, so the condition's text is read.
void GccMacros::evaluated(SourceRange condition) {
  if (!shows_gcc || mattered)
    return;
  const SourceManager &sources = preprocessor.getSourceManager();
  StringRef text = Lexer::getSourceText(sources.getExpansionRange(condition), sources, preprocessor.getLangOpts());
  mattered = text.contains_insensitive("clang") || text.contains("__llvm__");
}

} // namespace coretrace
