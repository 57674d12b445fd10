// Writes one of the texts that are made from the flag table. Only the build runs this.
#include <cerrno>
#include <filesystem>
#include <map>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/base/fd.hpp"
#include "hpclaunch/base/log.hpp"
#include "hpclaunch/cli/manual.hpp"

int main(int argc, char** argv) {
  using namespace hpclaunch;
  const std::map<std::string, std::string (*)()> forms{{"markdown", cli::reference_page},
                                                       {"man", cli::man_page},
                                                       {"bash", cli::bash_completion},
                                                       {"zsh", cli::zsh_completion}};
  const std::vector<std::string> words(argv, argv + argc);
  if (words.size() != 3 || !forms.contains(words[1])) {
    log::write(Level::error, "usage: hpclaunch-generate markdown|man|bash|zsh FILE");
    return exit_status::usage;
  }
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(words[2]).parent_path(), ignored);
  if (replace_file(words[2], forms.at(words[1])())) return exit_status::success;
  log::write(Level::error, "cannot write " + words[2] + ": " + errno_text(errno));
  return 1;
}
