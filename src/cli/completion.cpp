// Completion scripts for bash and zsh.
#include <fmt/core.h>

#include "hpclaunch/base/text.hpp"
#include "hpclaunch/cli/manual.hpp"
#include "wording.hpp"

namespace hpclaunch::cli {
namespace {

std::string choices_of(const Flag& flag) { return join({flag.choices.begin(), flag.choices.end()}, " "); }

std::string subcommand_names() {
  std::vector<std::string> names;
  for (const auto& program : programs()) {
    if (!program.name.empty()) names.emplace_back(program.name);
  }
  return join(names, " ");
}

// A shell `case` with a branch for each subcommand, and the launcher's last.
std::string case_of_programs(std::string_view word, std::string (*branch)(const Program&)) {
  std::string text = fmt::format("  case {} in\n", word);
  for (const auto& program : programs()) {
    if (!program.name.empty()) text += fmt::format("    {})\n{}      ;;\n", program.name, branch(program));
  }
  return text + fmt::format("    *)\n{}      ;;\n  esac\n", branch(programs().front()));
}

std::string bash_table(const Program& program) {
  std::string text = "      takes=(\n";
  for (const auto& group : program.groups) {
    for (const auto& flag : group.flags) {
      const std::string value = flag.choices.empty() ? std::string(flag.value) : ":" + choices_of(flag);
      text += fmt::format("        [--{}]='{}'", flag.name, value);
      text += flag.letter != 0 ? fmt::format(" [-{}]='{}'\n", flag.letter, value) : "\n";
    }
  }
  return text + "      )\n";
}

// Bash splits --flag=value and host:port into three words.
constexpr std::string_view bash_body = R"bash(  local word=${COMP_WORDS[COMP_CWORD]} wanted='' i=1 offers
  [[ " $subcommands " != *" ${COMP_WORDS[1]} "* ]] || i=2
  for (( ; i < COMP_CWORD; i++)); do
    case ${COMP_WORDS[i]} in
      [=:]) wanted=${wanted:-TEXT} ;;
      --) break ;;
      -*) wanted=${takes[${COMP_WORDS[i]//_/-}]-} ;;
      *)
        [[ $wanted ]] || break
        wanted=''
        ;;
    esac
  done
  [[ $word != = ]] || word=''
  if ((i < COMP_CWORD)); then
    # The rest is the script's, so bash offers files.
    [[ ${COMP_WORDS[i]} != -- ]] || ((i + 1 < COMP_CWORD)) || offers=$(compgen -c -- "$word")
  elif [[ $wanted == :* ]]; then
    offers=$(compgen -W "${wanted#:}" -- "$word")
  elif [[ $wanted == DIR ]]; then
    compopt +o default -o dirnames 2>/dev/null
  elif [[ $wanted ]]; then
    [[ $wanted == *FILE* ]] || compopt +o default 2>/dev/null
  elif [[ $word == -* ]]; then
    offers=$(compgen -W "${!takes[*]}" -- "${word//_/-}")
  elif ((COMP_CWORD == 1)); then
    compopt -o filenames 2>/dev/null
    offers=$(compgen -W "$subcommands" -f -- "$word")
  fi
  COMPREPLY=()
  [[ -z ${offers-} ]] || mapfile -t COMPREPLY <<<"$offers"
}
complete -o default -F _hpclaunch hpclaunch
)bash";

// Safe inside single quotes, and between the brackets and colons of an _arguments specification.
std::string zsh_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '[' || c == ']' || c == ':' || c == '\\') escaped += '\\';
    escaped += c == '\'' ? R"('\'')" : std::string(1, c);
  }
  return escaped;
}

std::string zsh_action(const Flag& flag) {
  if (!flag.choices.empty()) return "(" + choices_of(flag) + ")";
  if (flag.value == "DIR") return "_files -/";
  return flag.value.find("FILE") == std::string_view::npos ? " " : "_files";
}

std::string zsh_arguments(const Program& program) {
  std::string text = program.name.empty() ? "" : "      shift words\n      ((CURRENT--))\n";
  text += "      _arguments -s -S -A '-*'";
  for (const auto& group : program.groups) {
    for (const auto& flag : group.flags) {
      const std::string first_sentence =
          without_backquotes(std::string(flag.help.substr(0, flag.help.find(". "))));
      std::string rest = "[" + zsh_text(first_sentence) + "]";
      if (!flag.value.empty()) rest += fmt::format(":{}:{}", zsh_text(flag.value), zsh_action(flag));
      text += fmt::format(" \\\n        '*--{}{}{}'", flag.name, flag.value.empty() ? "" : "=", rest);
      if (flag.letter != 0)
        text += fmt::format(" \\\n        '*-{}{}{}'", flag.letter, flag.value.empty() ? "" : "+", rest);
    }
  }
  if (program.takes_command) {
    text += fmt::format(
        " \\\n        '1:script:{{ ((CURRENT == 2)) && compadd {}; _files }}' '*:argument:_files'",
        subcommand_names());
  }
  return text + "\n";
}

}  // namespace

std::string bash_completion() {
  return fmt::format(
      "# shellcheck shell=bash\n_hpclaunch() {{\n  local subcommands='{}'\n  local -A takes\n{}{}",
      subcommand_names(), case_of_programs("${COMP_WORDS[1]}", bash_table), bash_body);
}

std::string zsh_completion() {
  return "#compdef hpclaunch\n_hpclaunch() {\n" + case_of_programs("$words[2]", zsh_arguments) +
         "}\nif [[ $funcstack[1] == _hpclaunch ]]; then _hpclaunch \"$@\"; else compdef _hpclaunch "
         "hpclaunch; fi\n";
}

}  // namespace hpclaunch::cli
