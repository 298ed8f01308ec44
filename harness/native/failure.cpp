#include "harness/native/failure.h"

#include <c10/util/Exception.h>
#include <ksweep/scenario.h>

#include <new>

namespace ksweep::native {
namespace {

std::exception_ptr& kept_failure() {
  static std::exception_ptr thrown;
  return thrown;
}

std::string kind_and_text(const std::exception_ptr& thrown) {
  using namespace std::string_literals;
  try {
    std::rethrow_exception(thrown);
  } catch (const Skip& skip) {
    return "skipped "s + skip.what();
  } catch (const c10::OutOfMemoryError& error) {
    return "oom "s + error.what_without_backtrace();
  } catch (const c10::Error& error) {
    return "error "s + error.what_without_backtrace();
  } catch (const std::bad_alloc& error) {
    return "oom "s + error.what();
  } catch (const std::exception& error) {
    return "user "s + error.what();
  } catch (...) {
    return "error an exception that is not a std::exception";
  }
}

}  // namespace

void keep_failure() noexcept { kept_failure() = std::current_exception(); }

/// The kept failure's kind, a space and its message, or null if there is none. The kind is an
/// outcome, or "user" for an error that does not come from PyTorch.
extern "C" const char* ksweep_take_failure() {
  static std::string text;
  if (!kept_failure()) return nullptr;
  text = kind_and_text(std::exchange(kept_failure(), nullptr));
  return text.c_str();
}

}  // namespace ksweep::native
