#include <fmt/format.h>

#include "harness/cli/commands.h"
#include "harness/cli/console.h"
#include "harness/core/errors.h"
#include "harness/core/files.h"
#include "harness/core/ranges.h"
#include "harness/core/text.h"
#include "harness/export/exports.h"
#include "harness/journal/sources.h"

namespace ksweep::cli {
namespace {

using Encoder = std::function<std::string(const Results&)>;

/// What a dispatch table may seem to show, and does not.
void warn_of_gaps(const Json& dispatch, const Results& results) {
  std::map<bool, std::vector<std::string>> open;
  for (const Json& one : dispatch["shapes"]) {
    if (one["winner"].is_null())
      open[one.contains("faulty")].push_back(to_text(one["shape"].get<Case>()));
  }
  for (const auto& [is_faulty, shapes] : open) {
    tell(fmt::format(
        "warning: there is no winner at {} ({}). {}", counted(shapes.size(), "shape"),
        first_line(join(shapes, "; "), 200),
        is_faulty ? "The rules' choice failed there, so the exported choose gives an error instead"
                  : "The exported rules still choose a configuration there"));
  }
  if (dispatch["tried"] < dispatch["cases"])
    tell(fmt::format("warning: {} of {} cases were tried, so a better configuration may exist",
                     dump(dispatch["tried"]), dump(dispatch["cases"])));
  for (const Source& source : keys_of(results.sources)) {
    if (!is_users_file(source) || was_written(results, source)) continue;
    if (const std::string now = digest_of_file(source.path); !now.empty() && now != source.digest)
      tell(fmt::format("warning: {} has changed since it was tuned and checked", source.path));
  }
}

Encoder dispatch_encoder(const std::string& extension, const ExportOptions& options) {
  require_known("extension", extension, {".json", ".py", ".h", ".hpp", ".cuh"},
                "-o " + options.output + ": ");
  return [&options, extension](const Results& results) {
    if (!results.header.plan.settings.tuning)
      throw InputError("--layout dispatch needs winners, and {} is a plain run; use `ksweep tune`",
                       options.directory);
    const Json dispatch = to_dispatch(results);
    if (dispatch["rules"].empty())
      throw InputError("{} has no winner at any shape; `ksweep show` says why", options.directory);
    if (dispatch.value("fail_together", false))
      throw InputError("the winners in {} fail when they are used together; `ksweep show` says how",
                       options.directory);
    if (dispatch.contains("kernels") && extension != ".py" && extension != ".json")
      throw InputError(
          "Triton's kernels take their winners from Python; give -o a .py or .json file");
    warn_of_gaps(dispatch, results);
    if (extension == ".json")
      return dispatch.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
    return extension == ".py"
               ? to_python(dispatch)
               : to_cpp_header(dispatch, std::filesystem::path{options.output}.stem());
  };
}

Encoder choose_encoder(const std::string& extension, const ExportOptions& options) {
  if (options.layout == "dispatch") return dispatch_encoder(extension, options);
  if (options.layout == "torch-householder") {
    if (extension == ".pth") return to_householder_pth;
    throw InputError("--layout torch-householder writes a .pth file, not {}; change -o",
                     options.output);
  }
  require_known("layout", options.layout, {"ksweep", "dispatch", "torch-householder"});
  require_known("extension", extension, {".pth", ".csv", ".json", ".md"},
                "-o " + options.output + ": ");
  if (extension == ".pth") return to_pth;
  if (extension == ".csv") return to_csv;
  if (extension == ".json") return to_json_text;
  return [&](const Results& results) {
    return render_markdown(report_of(results, options.directory));
  };
}

}  // namespace

int export_run(const ExportOptions& options) {
  const std::string extension = extension_of(options.output);
  const Encoder encode = choose_encoder(extension, options);
  const Results results =
      load_run(options.directory, extension == ".json" ? Samples::keep : Samples::drop);
  replace_file(options.output, encode(results));
  warn_of(findings_of(results));
  return 0;
}

}  // namespace ksweep::cli
