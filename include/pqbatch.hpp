/*
 * libpqbatch for C++17, with or without exceptions. The contract is that of pqbatch.h, whose flags
 * and codes it uses, and get() gives the handle for any call that is not wrapped here.
 *
 * A call that runs work throws pqb::error, and its try_ twin returns a status. A call that reads
 * throws too, unless it is given a status. Without exceptions the throwing forms do not exist.
 * An owner that was moved from is as a NULL handle is in C: work on it fails.
 *
 * A hook is a noexcept object, such as a named lambda. It is not copied, so it must last for as
 * long as it may be called.
 */
#ifndef PQBATCH_HPP
#define PQBATCH_HPP

#include "pqbatch.h"

#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <limits>
#include <memory>
#include <new>
#include <optional>
#include <ratio>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#include <exception>
#include <stdexcept>
#define PQB_EXCEPTIONS_ 1
#define PQB_MODE_ with_exceptions
#else
#define PQB_EXCEPTIONS_ 0
#define PQB_MODE_ without_exceptions
#endif

namespace pqb
{
/* A program may mix both modes, and the linker must not take one's code for the other's. */
inline namespace PQB_MODE_
{

/* ---- Failures ---- */

/** PQB_OK, which is true, or the code of a failure. The batch or stream has the message. */
class [[nodiscard]] status
{
  public:
    constexpr status() noexcept = default;
    constexpr explicit status(int code) noexcept : code_(code) {}

    constexpr explicit operator bool() const noexcept { return code_ == PQB_OK; }
    constexpr int code() const noexcept { return code_; }
    const char *description() const noexcept { return pqb_strerror(code_); }

  private:
    int code_ = PQB_OK;
};

#if PQB_EXCEPTIONS_
/** It has its own copy of everything, since unwinding may free the batch. */
class error : public std::runtime_error
{
  public:
    error(int code, const std::string &message) : std::runtime_error(message), code_(code) {}
    error(int code, const pqb_batch *batch)
        : std::runtime_error(*pqb_error_message(batch) != '\0' ? pqb_error_message(batch)
                                                               : pqb_strerror(code)),
          code_(code), outcome_(pqb_batch_outcome(batch))
    {
        std::string_view(pqb_error_sqlstate(batch)).copy(sqlstate_, sizeof sqlstate_ - 1);
    }

    int code() const noexcept { return code_; }

    /** Of a batch that failed; else "" and PQB_PENDING. PQB_UNKNOWN: it may have committed. */
    std::string_view sqlstate() const noexcept { return sqlstate_; }
    pqb_outcome outcome() const noexcept { return outcome_; }

  private:
    int code_;
    pqb_outcome outcome_ = PQB_PENDING;
    char sqlstate_[sizeof "40001"] = {};
};
#endif

/* ---- Values ---- */

/** A statement's place in its batch. False if its add failed. */
class statement
{
  public:
    constexpr statement(std::size_t index) noexcept : index_(index) {}

    constexpr explicit operator bool() const noexcept { return index_ != PQB_NO_STATEMENT; }
    constexpr std::size_t index() const noexcept { return index_; }

    /** For a later statement: the value in this column of this one's only row. */
    pqb_value ref(std::size_t column = 0) const noexcept { return pqb_ref(index_, column); }

  private:
    std::size_t index_;
};

/** A UUID's bytes, in the order in which they are written. */
struct uuid {
    std::array<unsigned char, 16> bytes{};
};
inline bool operator==(const uuid &a, const uuid &b) noexcept
{
    return a.bytes == b.bytes;
}
inline bool operator!=(const uuid &a, const uuid &b) noexcept
{
    return a.bytes != b.bytes;
}

/** An exact number with Scale digits after the point: decimal<2>{1999} is 19.99. */
template <int Scale> struct decimal {
    static_assert(Scale >= 0 && Scale <= 18, "a decimal's scale is from 0 to 18");
    static constexpr int scale = Scale;
    std::int64_t units = 0;
};
template <int Scale> constexpr bool operator==(decimal<Scale> a, decimal<Scale> b) noexcept
{
    return a.units == b.units;
}
template <int Scale> constexpr bool operator!=(decimal<Scale> a, decimal<Scale> b) noexcept
{
    return a.units != b.units;
}

/** A time point that holds a timestamp exactly. Its max() and min() are the infinities. */
using timestamp = std::chrono::time_point<std::chrono::system_clock, std::chrono::microseconds>;

namespace detail
{

template <typename T, typename... Any> constexpr bool is_one_of = (std::is_same_v<T, Any> || ...);
template <typename> constexpr bool never = false;

template <typename T> struct is_optional : std::false_type {
};
template <typename T> struct is_optional<std::optional<T>> : std::true_type {
};

template <typename T> struct without_optional {
    using type = T;
};
template <typename T> struct without_optional<std::optional<T>> : without_optional<T> {
};

template <typename T> inline constexpr bool is_vector = false;
template <typename T, typename A> inline constexpr bool is_vector<std::vector<T, A>> = true;
template <typename T> inline constexpr bool is_decimal = false;
template <int Scale> inline constexpr bool is_decimal<decimal<Scale>> = true;

/* Only this clock counts from 1970. A tick is so many microseconds, or so many make one. */
template <typename T> using tick = std::ratio_divide<typename T::period, std::micro>;
template <typename T> inline constexpr bool is_time = false;
template <typename D>
inline constexpr bool is_time<std::chrono::time_point<std::chrono::system_clock, D>> =
    is_one_of<typename D::rep, int, long, long long> && (tick<D>::num == 1 || tick<D>::den == 1);

/* A character could be meant as a number or as text, so it is neither. */
template <typename T>
constexpr bool is_integer = is_one_of<T, signed char, short, int, long, long long, unsigned char,
                                      unsigned short, unsigned, unsigned long, unsigned long long>;

/* The elements of a contiguous range, or void. */
template <typename T, typename = void> struct element {
    using type = void;
};
template <typename T>
struct element<T, std::void_t<decltype(*std::data(std::declval<const T &>())),
                              decltype(std::size(std::declval<const T &>()))>> {
    using type = std::decay_t<decltype(*std::data(std::declval<const T &>()))>;
};

template <typename T>
constexpr bool is_bytes = is_one_of<typename element<T>::type, std::byte, unsigned char>;
template <typename T>
constexpr bool is_text =
    !std::is_null_pointer_v<T> &&
    std::is_convertible_v<std::add_lvalue_reference_t<const T>, std::string_view>;

/* Terminated text is told apart where it can be, since only that is lent without a copy. */
template <typename T> pqb_value text_value(const T &text)
{
    if constexpr (std::is_pointer_v<T>) {
        return pqb_text(text);
    } else if constexpr (std::is_array_v<T>) {
        if constexpr (std::extent_v<T> != 0)
            if (std::memchr(text, 0, sizeof text) == nullptr)
                return pqb_text_n(text, sizeof text);
        return pqb_text(text);
    } else {
        const std::string_view view = text;
        return view.empty() ? pqb_text("") : pqb_text_n(view.data(), view.size());
    }
}

template <typename T>
constexpr bool is_text_list = is_text<typename without_optional<typename element<T>::type>::type>;
/* Those that C cannot take as they are. */
template <typename T>
constexpr bool is_integer_list = is_integer<typename element<T>::type> && !is_bytes<T> &&
                                 !std::is_same_v<typename element<T>::type, std::int64_t>;

/* Room for an unsigned integer that pqb_int cannot hold, and for a list's elements. */
struct digits {
    char text[std::numeric_limits<std::uint64_t>::digits10 + 1];
};
struct elements {
    std::string text;
    std::vector<const char *> starts;
};
template <typename T, typename Bare = typename without_optional<T>::type>
using room = std::conditional_t<is_text_list<Bare> || is_integer_list<Bare>, elements, digits>;

/* What is finer than a microsecond is cut off. One that no timestamp holds fails the add. */
template <typename T> pqb_value time_value(T time)
{
    const std::int64_t ticks = time.time_since_epoch().count();

    if (time == (T::max)() || time == (T::min)())
        return pqb_timestamp(ticks > 0 ? INT64_MAX : INT64_MIN);
    if (ticks > INT64_MAX / tick<T>::num || ticks < INT64_MIN / tick<T>::num)
        return {};
    return pqb_timestamp(ticks / tick<T>::den * tick<T>::num - (ticks % tick<T>::den < 0 ? 1 : 0));
}

template <typename T> pqb_value integers_value(const T &list, std::string &text)
{
    text = "{";
    for (std::size_t n = 0; n < std::size(list); n++)
        text.append(n > 0 ? "," : "").append(std::to_string(std::data(list)[n]));
    return pqb_text(text.append("}").c_str());
}

template <typename T> std::optional<std::string_view> view_of(const T &text)
{
    if constexpr (is_optional<T>::value) {
        return text ? detail::view_of(*text) : std::nullopt;
    } else if constexpr (std::is_pointer_v<T>) {
        return text != nullptr ? std::optional<std::string_view>(text) : std::nullopt;
    } else if constexpr (std::is_array_v<T>) {
        const std::string_view whole(text, sizeof text);
        return whole.substr(0, whole.find('\0'));
    } else {
        return std::string_view(text);
    }
}

template <typename T> pqb_value texts_value(const T &list, elements &spare)
{
    for (std::size_t n = 0; n < std::size(list); n++) {
        const std::string_view text = detail::view_of(std::data(list)[n]).value_or("");
        /* C would see only its start. As a value it fails the add. */
        if (text.find('\0') != std::string_view::npos)
            return pqb_text_n("", 1);
        spare.text.append(text).push_back('\0');
    }
    const char *next = spare.text.c_str();
    for (std::size_t n = 0; n < std::size(list); n++, next += std::strlen(next) + 1)
        spare.starts.push_back(detail::view_of(std::data(list)[n]) ? next : nullptr);
    return pqb_text_array(spare.starts.data(), spare.starts.size());
}

/* The result points into given or spare. */
template <typename T> pqb_value to_value(const T &given, [[maybe_unused]] room<T> &&spare)
{
    if constexpr (std::is_same_v<T, pqb_value>) {
        return given;
    } else if constexpr (is_one_of<T, std::nullptr_t, std::nullopt_t>) {
        return pqb_null();
    } else if constexpr (is_optional<T>::value) {
        return given ? detail::to_value(*given, static_cast<room<T> &&>(spare)) : pqb_null();
    } else if constexpr (std::is_same_v<T, bool>) {
        return pqb_bool(given);
    } else if constexpr (is_integer<T>) {
        if constexpr (std::numeric_limits<T>::digits > 63) {
            if (given > static_cast<T>(INT64_MAX)) {
                const char *const end = std::to_chars(spare.text, std::end(spare.text), given).ptr;
                return pqb_text_n(spare.text, static_cast<std::size_t>(end - spare.text));
            }
        }
        return pqb_int(static_cast<std::int64_t>(given));
    } else if constexpr (is_one_of<T, float, double>) {
        return pqb_float(static_cast<double>(given));
    } else if constexpr (is_text<T>) {
        return detail::text_value(given);
    } else if constexpr (is_bytes<T>) {
        return pqb_bytes(std::data(given), std::size(given));
    } else if constexpr (std::is_same_v<typename element<T>::type, std::int64_t>) {
        return pqb_int_array(std::data(given), std::size(given));
    } else if constexpr (is_integer_list<T>) {
        return detail::integers_value(given, spare.text);
    } else if constexpr (is_text_list<T>) {
        return detail::texts_value(given, spare);
    } else if constexpr (is_time<T>) {
        return detail::time_value(given);
    } else if constexpr (std::is_same_v<T, uuid>) {
        return pqb_uuid(given.bytes.data());
    } else if constexpr (is_decimal<T>) {
        return pqb_decimal(given.units, T::scale);
    } else {
        static_assert(never<T>, "this type is no SQL value: convert it to one that add takes");
        return {};
    }
}

} // namespace detail

/** Text or bytes, lent instead of copied: see pqb_lend. A temporary is refused. */
template <typename T> pqb_value lend(const T &given)
{
    static_assert(detail::is_text<T> || detail::is_bytes<T>, "only text and bytes can be lent");
    if constexpr (std::is_same_v<T, std::string>)
        if (given.find('\0') == std::string::npos)
            return pqb_lend(pqb_text(given.c_str()));
    return pqb_lend(detail::to_value(given, {}));
}
template <typename T> pqb_value lend(const T &&) = delete;

/* ---- Rows ---- */

namespace detail
{

struct cell {
    const pqb_batch *batch;
    std::size_t i, row, column;
};

template <typename T> int narrow(std::int64_t wide, T &out)
{
    out = static_cast<T>(wide);
    const bool fits = static_cast<std::int64_t>(out) == wide && (std::is_signed_v<T> || wide >= 0);
    return fits ? PQB_OK : PQB_E_RANGE;
}

inline int read_digits(const cell &at, std::string &out)
{
    std::size_t length = 0;
    const int code = pqb_get_digits(at.batch, at.i, at.row, at.column, nullptr, 0, &length);
    if (length == 0)
        return code;
    out.resize(length);
    return pqb_get_digits(at.batch, at.i, at.row, at.column, out.data(), length + 1, &length);
}

template <typename T> int read_integer(const cell &at, T &out)
{
    std::int64_t wide = 0;
    const int code = pqb_get_int(at.batch, at.i, at.row, at.column, &wide);

    if constexpr (std::numeric_limits<T>::digits > 63) {
        if (std::string text; code == PQB_E_RANGE && read_digits(at, text) == PQB_OK) {
            const auto [end, problem] = std::from_chars(text.c_str(), &text[text.size()], out);
            const bool is_whole = *end == '\0' || end[1 + std::strspn(end + 1, "0")] == '\0';
            return problem == std::errc() && is_whole ? PQB_OK : PQB_E_RANGE;
        }
    }
    return code == PQB_OK ? detail::narrow(wide, out) : code;
}

/* It never rounds, and no finite time passes for an infinity. */
template <typename T> int read_time(const cell &at, T &out)
{
    std::int64_t micros = 0;
    typename T::rep ticks = 0;

    if (const int code = pqb_get_timestamp(at.batch, at.i, at.row, at.column, &micros);
        code != PQB_OK)
        return code;
    if (micros == INT64_MAX || micros == INT64_MIN) {
        out = micros > 0 ? (T::max)() : (T::min)();
        return PQB_OK;
    }
    if (micros % tick<T>::num != 0 || micros > INT64_MAX / tick<T>::den ||
        micros < INT64_MIN / tick<T>::den ||
        detail::narrow(micros / tick<T>::num * tick<T>::den, ticks) != PQB_OK)
        return PQB_E_RANGE;
    out = T(typename T::duration(ticks));
    return out != (T::max)() && out != (T::min)() ? PQB_OK : PQB_E_RANGE;
}

template <typename T> int read_list(const cell &at, T &out)
{
    using item = typename T::value_type;
    static_assert(is_integer<item> || is_one_of<item, std::string, std::optional<std::string>>,
                  "a list has integers, strings or optional strings");
    std::conditional_t<is_integer<item>, std::int64_t, char *> *items = nullptr;
    std::size_t count = 0;
    int code = PQB_OK;

    if constexpr (is_integer<item>)
        code = pqb_get_int_array(at.batch, at.i, at.row, at.column, &items, &count);
    else
        code = pqb_get_text_array(at.batch, at.i, at.row, at.column, &items, &count);
    const std::unique_ptr<void, void (*)(void *)> owner(items, pqb_free);
    out.resize(count);
    for (std::size_t n = 0; n < count && code == PQB_OK; n++) {
        if constexpr (is_integer<item>)
            code = detail::narrow(items[n], out[n]);
        else if (items[n] != nullptr)
            out[n] = items[n];
        else if (!is_optional<item>::value)
            code = PQB_E_RANGE;
    }
    return code;
}

/* As the server's cast does, it rounds, but neither to an infinity nor to zero. */
inline int read_float(const cell &at, float &out)
{
    constexpr double overflow = 0x1.ffffffp127, underflow = 0x1p-150;
    double wide = 0;
    const int code = pqb_get_float(at.batch, at.i, at.row, at.column, &wide);
    const double size = wide < 0 ? -wide : wide;

    if ((size >= overflow && size < std::numeric_limits<double>::infinity()) ||
        (size > 0 && size <= underflow))
        return PQB_E_RANGE;
    out = static_cast<float>(wide);
    return code;
}

template <typename T> int read_bytes(const cell &at, T &out)
{
    std::size_t length = 0;
    const int code = pqb_get_bytes(at.batch, at.i, at.row, at.column, nullptr, 0, &length);
    if (length == 0)
        return code;
    out.resize(length);
    return pqb_get_bytes(at.batch, at.i, at.row, at.column, out.data(), length, &length);
}

/* out comes empty, and is of no use after a failure. */
template <typename T> int read(const cell &at, T &out)
{
    if constexpr (is_optional<T>::value) {
        const int code = detail::read(at, out.emplace());
        if (code != PQB_E_NULL)
            return code;
        out.reset();
        return PQB_OK;
    } else if constexpr (std::is_same_v<T, bool>) {
        return pqb_get_bool(at.batch, at.i, at.row, at.column, &out);
    } else if constexpr (is_integer<T>) {
        return detail::read_integer(at, out);
    } else if constexpr (std::is_same_v<T, double>) {
        return pqb_get_float(at.batch, at.i, at.row, at.column, &out);
    } else if constexpr (std::is_same_v<T, float>) {
        return detail::read_float(at, out);
    } else if constexpr (is_one_of<T, std::string_view, std::string>) {
        const char *text = "";
        std::size_t length = 0;
        const int code = pqb_get_text(at.batch, at.i, at.row, at.column, &text, &length);
        out = std::string_view(text, length);
        if constexpr (std::is_same_v<T, std::string>)
            return code == PQB_E_TYPE ? read_digits(at, out) : code;
        return code;
    } else if constexpr (is_bytes<T>) {
        return detail::read_bytes(at, out);
    } else if constexpr (is_vector<T>) {
        return detail::read_list(at, out);
    } else if constexpr (is_time<T>) {
        return detail::read_time(at, out);
    } else if constexpr (std::is_same_v<T, uuid>) {
        return pqb_get_uuid(at.batch, at.i, at.row, at.column, out.bytes.data());
    } else if constexpr (is_decimal<T>) {
        return pqb_get_decimal(at.batch, at.i, at.row, at.column, T::scale, &out.units);
    } else {
        static_assert(never<T>, "a column cannot be read as this type");
        return PQB_E_TYPE;
    }
}

/* Keeps the first failure in *verdict, or throws if that is NULL. problem() is for the throw. */
template <typename Words> void fail(status *verdict, int code, [[maybe_unused]] Words problem)
{
#if PQB_EXCEPTIONS_
    if (verdict == nullptr)
        throw error(code, problem());
#endif
    if (*verdict)
        *verdict = status(code);
}

inline std::string place(std::size_t i)
{
    return "statement " + std::to_string(i);
}

/* A statement that did not succeed must not pass for one that found nothing. */
inline bool has_answer(const pqb_batch *batch, std::size_t i, status *verdict)
{
    const pqb_outcome outcome = pqb_outcome_of(batch, i);
    const bool is_kept = outcome == PQB_COMMITTED || outcome == PQB_UNCOMMITTED;
    /* Without memory, a statement may be kept and its rows lost. */
    int code = is_kept && pqb_status(batch) != PQB_E_MEMORY ? PQB_OK : pqb_status(batch);
    /* A transaction can succeed around an independent statement that failed. */
    if (code == PQB_OK && pqb_group_outcome(batch, i) == PQB_FAILED)
        code = PQB_E_STATEMENT;
    if (code == PQB_OK && i >= pqb_batch_size(batch))
        code = PQB_E_RANGE;
    if (code != PQB_OK)
        fail(verdict, code, [&] { return place(i) + " has no answer: " + pqb_strerror(code); });
    return code == PQB_OK;
}

template <typename... T> bool read_row(cell at, std::tuple<T...> &out, status *verdict)
{
    int code = PQB_OK;
    const auto read_next = [&](auto &column) {
        code = detail::read(at, column);
        at.column += code == PQB_OK ? 1 : 0;
        return code == PQB_OK;
    };
    if (std::apply([&](T &...columns) { return (read_next(columns) && ...); }, out))
        return true;
    out = {};
    detail::fail(verdict, code, [&] {
        return place(at.i) + ", row " + std::to_string(at.row) + ", column " +
               std::to_string(at.column) + ": " + pqb_strerror(code);
    });
    return false;
}

} // namespace detail

/** For a range-based for. With a status, it ends before the first row that cannot be read. */
template <typename... T> class row_range
{
  public:
    class iterator
    {
      public:
        using iterator_category = std::input_iterator_tag;
        using value_type = std::tuple<T...>;
        using difference_type = std::ptrdiff_t;
        using pointer = void;
        using reference = value_type;

        /* The row is given away, so that no string is copied. A second look reads it again. */
        reference operator*() const
        {
            if (std::exchange(is_taken_, true))
                detail::read_row(at_, row_ = {}, verdict_);
            return std::move(row_);
        }
        bool operator==(const iterator &other) const noexcept { return at_.row == other.at_.row; }
        bool operator!=(const iterator &other) const noexcept { return at_.row != other.at_.row; }
        iterator &operator++()
        {
            at_.row++;
            load();
            return *this;
        }
        iterator operator++(int) /* NOLINT(cert-dcl21-cpp): a const one could not be moved */
        {
            iterator before = *this;
            ++*this;
            return before;
        }

      private:
        friend row_range;
        iterator(const row_range &range, std::size_t row)
            : at_{range.batch_, range.i_, row, 0}, end_(range.size_), verdict_(range.verdict_)
        {
            load();
        }
        void load()
        {
            row_ = {};
            is_taken_ = false;
            if (at_.row < end_ && !detail::read_row(at_, row_, verdict_))
                at_.row = end_;
        }

        detail::cell at_;
        std::size_t end_;
        status *verdict_;
        mutable value_type row_;
        mutable bool is_taken_ = false;
    };

    iterator begin() const { return iterator(*this, 0); }
    iterator end() const { return iterator(*this, size_); }
    std::size_t size() const noexcept { return size_; }
    bool empty() const noexcept { return size_ == 0; }

  private:
    friend class results;
    friend class arrival;
    row_range(const pqb_batch *batch, std::size_t i, status *verdict, std::size_t size)
        : batch_(batch), i_(i), verdict_(verdict), size_(size)
    {
    }
    row_range(const pqb_batch *batch, std::size_t i, status *verdict)
        : row_range(batch, i, verdict,
                    detail::has_answer(batch, i, verdict) ? pqb_row_count(batch, i) : 0)
    {
    }

    const pqb_batch *batch_;
    std::size_t i_;
    status *verdict_;
    std::size_t size_;
};

/** Some rows of a statement, for the hook of on_rows. They last until that returns. */
class arrival
{
  public:
    arrival(const arrival &) = delete;
    arrival &operator=(const arrival &) = delete;

    template <typename... T> row_range<T...> rows(status &verdict) const
    {
        return {batch_, i_, &verdict, pqb_row_count(batch_, i_)};
    }

  private:
    friend class builder;
    arrival(const pqb_batch *batch, std::size_t i) noexcept : batch_(batch), i_(i) {}

    const pqb_batch *batch_;
    std::size_t i_;
};

/* ---- Batches ---- */

namespace detail
{

/* A hook as the data of a callback, and back. Hook is as a forwarding reference deduces it. */
template <typename Hook, typename Result, typename... Arguments>
void *hook_data(Hook &hook) noexcept
{
    using object = std::remove_reference_t<Hook>;
    static_assert(std::is_lvalue_reference_v<Hook> && !std::is_function_v<object>,
                  "a hook is an object that outlasts the call, such as a named lambda");
    static_assert(
        std::is_nothrow_invocable_r_v<Result, object &, Arguments...>,
        "a hook is noexcept, and has the arguments and the result that its call tells of");
    return const_cast<std::remove_cv_t<object> *>(std::addressof(hook));
}
template <typename Hook> Hook &hook_at(void *data) noexcept
{
    return *static_cast<std::remove_reference_t<Hook> *>(data);
}

} // namespace detail

/** What can be read of a batch. Views and messages last until it next changes or is freed. */
class results
{
  public:
    results(const results &) = delete;
    results &operator=(const results &) = delete;

    pqb_batch *get() const noexcept { return batch_; }
    std::size_t size() const noexcept { return pqb_batch_size(batch_); }
    pqb_outcome outcome() const noexcept { return pqb_batch_outcome(batch_); }
    pqb_outcome outcome(statement s) const noexcept { return pqb_outcome_of(batch_, s.index()); }
    std::int64_t affected(statement s) const noexcept { return pqb_affected(batch_, s.index()); }
    std::string_view sqlstate() const &noexcept { return pqb_error_sqlstate(batch_); }
    const char *error_message() const &noexcept { return pqb_error_message(batch_); }
    const char *error_message(statement s) const &noexcept
    {
        return pqb_statement_error_message(batch_, s.index());
    }

    /**
     * The leading columns of each row, of the only row, or the first column of that. They fail as
     * the getters do; with PQB_E_RANGE if row or value finds no row or several; and with the
     * batch's status if that is a failure and the statement was not kept. verdict keeps its first
     * failure, so one check can follow many reads. A read that fails gives empty values.
     */
    template <typename... T> row_range<T...> rows(statement s, status &verdict) const &
    {
        return {batch_, s.index(), &verdict};
    }
    template <typename... T> std::tuple<T...> row(statement s, status &verdict) const &
    {
        return only_row<T...>(s.index(), &verdict);
    }
    template <typename T> T value(statement s, status &verdict) const &
    {
        return std::get<0>(only_row<T>(s.index(), &verdict));
    }

#if PQB_EXCEPTIONS_
    template <typename... T> row_range<T...> rows(statement s) const &
    {
        return {batch_, s.index(), nullptr};
    }
    template <typename... T> std::tuple<T...> row(statement s) const &
    {
        return only_row<T...>(s.index(), nullptr);
    }
    template <typename T> T value(statement s) const &
    {
        return std::get<0>(only_row<T>(s.index(), nullptr));
    }
#endif

    /* A temporary batch would be gone before its rows were used. */
    template <typename..., typename... Any> void rows(Any &&...) const && = delete;
    template <typename..., typename... Any> void row(Any &&...) const && = delete;
    template <typename..., typename... Any> void value(Any &&...) const && = delete;
    template <typename... Any> void error_message(Any &&...) const && = delete;
    void sqlstate() const && = delete;

  protected:
    explicit results(pqb_batch *handle) noexcept : batch_(handle)
    {
    }
    ~results() = default;
    pqb_batch *exchange(pqb_batch *handle) noexcept
    {
        return std::exchange(batch_, handle);
    }

  private:
    template <typename... T> std::tuple<T...> only_row(std::size_t i, status *verdict) const
    {
        std::tuple<T...> out;
        if (!detail::has_answer(batch_, i, verdict))
            return out;

        const std::size_t count = pqb_row_count(batch_, i);
        if (count == 1)
            detail::read_row({batch_, i, 0, 0}, out, verdict);
        else
            detail::fail(verdict, PQB_E_RANGE, [&] {
                return detail::place(i) + " has " + std::to_string(count) + " rows, not one";
            });
        return out;
    }

    pqb_batch *batch_;
};

/** What can be added to a batch. The batch remembers a failure, and its run reports it. */
class builder : public results
{
  public:
    /** Copies the SQL and the values, so they may be temporaries. */
    template <typename... T> statement add(const char *sql, const T &...values)
    {
        return add_list(sql, sizeof...(T), {detail::to_value(values, {})..., pqb_value()});
    }
    template <typename... T> statement add(const std::string &sql, const T &...values)
    {
        if (sql.find('\0') == std::string::npos)
            return add(sql.c_str(), values...);
        /* C would see only its start. As a value it fails the add. */
        return add("(SQL with a zero byte in it)", sql);
    }

    /** A COPY FROM STDIN with its text or bytes, which are copied. */
    template <typename T> statement add_copy_in(const char *sql, const T &data) noexcept
    {
        if constexpr (detail::is_bytes<T>) {
            return added(pqb_add_copy_in(get(), sql, std::data(data), std::size(data)));
        } else {
            const std::optional<std::string_view> text = detail::view_of(data);
            /* A NULL pointer with a length fails the add. */
            return added(text ? pqb_add_copy_in(get(), sql, text->data(), text->size())
                              : pqb_add_copy_in(get(), sql, nullptr, 1));
        }
    }

    /** source(char *buffer, size_t capacity) returns a length, 0 at the end, or -1 to fail. */
    template <typename Hook> statement add_copy_source(const char *sql, Hook &&source) noexcept
    {
        const auto call = [](void *data, void *buffer, std::size_t capacity) noexcept {
            return static_cast<std::int64_t>(
                detail::hook_at<Hook>(data)(static_cast<char *>(buffer), capacity));
        };
        return added(pqb_add_copy_source(
            get(), sql, call, detail::hook_data<Hook, std::int64_t, char *, std::size_t>(source)));
    }

    /** sink(std::string_view row) returns false to fail the COPY TO STDOUT. */
    template <typename Hook> statement add_copy_out(const char *sql, Hook &&sink) noexcept
    {
        const auto call = [](void *data, const void *start, std::size_t length) noexcept {
            const std::string_view row(static_cast<const char *>(start), length);
            return detail::hook_at<Hook>(data)(row) ? 0 : -1;
        };
        return added(pqb_add_copy_out(get(), sql, call,
                                      detail::hook_data<Hook, bool, std::string_view>(sink)));
    }

    /* NOLINTBEGIN(bugprone-exception-escape): a read that is given a status does not throw */
    /** take(const arrival &) gets the rows of the statement added last, and the batch keeps none.
     */
    template <typename Hook> void on_rows(Hook &&take) noexcept
    {
        const auto call = [](void *data, const pqb_batch *handle, std::size_t i,
                             const PGresult *) noexcept {
            detail::hook_at<Hook>(data)(arrival(handle, i));
        };
        pqb_on_rows(get(), call, detail::hook_data<Hook, void, const arrival &>(take));
    }
    /* NOLINTEND(bugprone-exception-escape) */

    /** The statement added last fails unless it affects or returns so many rows. */
    void expect(std::int64_t exactly) noexcept { pqb_expect(get(), exactly, exactly); }
    void expect(std::int64_t least, std::int64_t most) noexcept { pqb_expect(get(), least, most); }

    void begin_group(std::uint64_t number) noexcept { pqb_group_begin(get(), number); }
    void end_group() noexcept { pqb_group_end(get()); }

  protected:
    using results::results;
    ~builder() = default;

  private:
    template <std::size_t N>
    statement add_list(const char *sql, std::size_t count, const pqb_value (&list)[N]) noexcept
    {
        return added(pqb_add_values(get(), sql, count, list));
    }
    statement added(int code) const noexcept
    {
        return code == PQB_OK ? size() - 1 : PQB_NO_STATEMENT;
    }
};

/** Owns a pqb_batch. */
class batch : public builder
{
  public:
    batch() noexcept : batch(0) {}
    explicit batch(unsigned flags) noexcept : builder(pqb_batch_new(flags)) {}
    batch(batch &&other) noexcept : builder(nullptr) { take(other); }
    batch &operator=(batch &&other) noexcept
    {
        if (this != &other) {
            release();
            take(other);
        }
        return *this;
    }
    ~batch() { release(); }

    void clear() noexcept { pqb_batch_clear(get()); }
    status set_deadline(int ms) noexcept { return status(pqb_batch_set_deadline(get(), ms)); }

  private:
    friend class session;
    friend class pool;

    /* A note says which object owns the handle, or NULL, to those who have only the handle. */
    struct note {
        batch *owner;
        pqb_batch *orphan = nullptr; /* a handle that was still in a pool when its owner went */
        note *next_orphan = nullptr;
        note **link = nullptr; /* what points at it in the pool's list of those */
    };

    /* The note lies apart from the handle, on which a pool may work on another thread. */
    bool leave_note() noexcept
    {
        if (loops_note_ == nullptr)
            loops_note_ = new (std::nothrow) note{this};
        pqb_batch_set_data(get(), loops_note_);
        return loops_note_ != nullptr;
    }
    void tell_owner(batch *owner) noexcept
    {
        for (note *const each : {loops_note_, transactions_note_})
            if (each != nullptr)
                each->owner = owner;
    }
    void take(batch &other) noexcept
    {
        exchange(other.exchange(nullptr));
        loops_note_ = std::exchange(other.loops_note_, nullptr);
        transactions_note_ = std::exchange(other.transactions_note_, nullptr);
        pools_orphans_ = std::exchange(other.pools_orphans_, nullptr);
        tell_owner(this);
    }
    /* A handle that a pool or a transaction is using is freed when they are done. */
    void release() noexcept
    {
        tell_owner(nullptr);
        /* While the pool has the batch, it refuses this change. */
        if (pools_orphans_ != nullptr && pqb_batch_set_deadline(get(), 0) == PQB_E_USAGE) {
            *loops_note_ = {nullptr, get(), *pools_orphans_, pools_orphans_};
            if (*pools_orphans_ != nullptr)
                (*pools_orphans_)->link = &loops_note_->next_orphan;
            *pools_orphans_ = loops_note_;
            return;
        }
        if (transactions_note_ == nullptr)
            pqb_batch_free(get());
        delete std::exchange(loops_note_, nullptr);
    }

    static void free_orphan(const note *left) noexcept
    {
        *left->link = left->next_orphan;
        if (left->next_orphan != nullptr)
            left->next_orphan->link = left->link;
        pqb_batch_free(left->orphan);
        delete left;
    }

    note *loops_note_ = nullptr;
    note *transactions_note_ = nullptr;
    note **pools_orphans_ = nullptr; /* if it was last submitted, and not sealed */
};

namespace detail
{

/* A batch that the library owns. */
class lent_batch : public builder
{
  public:
    explicit lent_batch(pqb_batch *handle) noexcept : builder(handle) {}
    using builder::exchange;
};

/* Holds a callback's exception until the frames of C have returned. */
class relay
{
  public:
    /* False if call threw. */
    template <typename Call> bool guard(Call call) noexcept
    {
#if PQB_EXCEPTIONS_
        thrown_ = nullptr;
        try {
            call();
        } catch (...) {
            thrown_ = std::current_exception();
            return false;
        }
#else
        call();
#endif
        return true;
    }

    void pass_on()
    {
#if PQB_EXCEPTIONS_
        if (thrown_)
            std::rethrow_exception(std::exchange(thrown_, nullptr));
#endif
    }

#if PQB_EXCEPTIONS_
  private:
    std::exception_ptr thrown_;
#endif
};

#if PQB_EXCEPTIONS_
inline void require(status verdict, const batch &work)
{
    if (!verdict)
        throw error(verdict.code(), work.get());
}
#endif

} // namespace detail

/* ---- Connections ---- */

/** For a serialization failure or a deadlock: see pqb_run_retrying. */
struct retries {
    int max_tries = 5;
    int backoff_ms = 10;
};

/** What a connection and a loan have in common. */
class session
{
  public:
    session(const session &) = delete;
    session &operator=(const session &) = delete;

    pqb_conn *get() const noexcept { return conn_; }

    /** Safe from any thread. */
    void cancel() const noexcept { pqb_cancel(conn_); }

    /** Waits for all that is in flight, such as the rollback of a stream that did not finish. */
    status drain() noexcept { return status(pqb_drain(conn_)); }

    status try_run(batch &work) noexcept { return status(pqb_run(conn_, work.get())); }
    status try_run(batch &work, retries limit) noexcept
    {
        return status(
            pqb_run_retrying(conn_, work.get(), limit.max_tries, limit.backoff_ms, nullptr));
    }

    /**
     * For an event loop, as in C. seal takes the batch's data pointer, by which next_done finds the
     * owner, wherever it has been moved. So next_done is only for batches that were sealed here.
     */
    status seal(batch &work) noexcept
    {
        const status verdict(work.leave_note() ? pqb_seal(conn_, work.get()) : PQB_E_MEMORY);
        if (verdict)
            work.pools_orphans_ = nullptr;
        return verdict;
    }
    int socket() const noexcept { return pqb_socket(conn_); }
    short events() const noexcept { return pqb_events(conn_); }
    int timeout_ms() const noexcept { return pqb_timeout_ms(conn_); }
    status process() noexcept { return status(pqb_process(conn_)); }
    batch *next_done() noexcept
    {
        const void *const note = pqb_batch_data(pqb_next_done(conn_));
        return note != nullptr ? static_cast<const batch::note *>(note)->owner : nullptr;
    }
    status try_wait(batch &work) noexcept { return status(pqb_wait(conn_, work.get())); }

    /** hook(std::string_view channel, std::string_view payload, int pid): see pqb_on_notify. */
    template <typename Hook> status on_notify(Hook &&hook) noexcept
    {
        const auto call = [](void *data, const char *channel, const char *payload,
                             int pid) noexcept {
            detail::hook_at<Hook>(data)(std::string_view(channel), std::string_view(payload), pid);
        };
        return status(pqb_on_notify(
            conn_, call,
            detail::hook_data<Hook, void, std::string_view, std::string_view, int>(hook)));
    }
    status on_notify(std::nullptr_t) noexcept
    {
        return status(pqb_on_notify(conn_, nullptr, nullptr));
    }

    /**
     * Calls body() as pqb_transact does, perhaps several times. It returns nothing or a status,
     * and a failure or an exception rolls back. The last try's exception is then thrown on. The
     * body may clear the batch, but to move it or assign to it fails with PQB_E_USAGE.
     */
    template <typename Body> status try_transact(batch &work, Body &&body, retries limit = {})
    {
        using answer = std::invoke_result_t<Body &>;
        static_assert(detail::is_one_of<answer, void, status>,
                      "a transaction's body returns nothing or a pqb::status");
        pqb_batch *const lent = work.get();
        batch::note note{&work};
        detail::relay relay;
        auto once = [&]() noexcept {
            status verdict;
            const bool returned = relay.guard([&] {
                if constexpr (std::is_same_v<answer, status>)
                    verdict = body();
                else
                    body();
            });
            if (note.owner != &work)
                verdict = status(PQB_E_USAGE);
            return returned ? verdict.code() : PQB_E_CANCELLED;
        };
        const auto call = [](void *data, pqb_conn *, pqb_batch *) noexcept {
            return (*static_cast<decltype(once) *>(data))();
        };

        batch::note *const outer = std::exchange(work.transactions_note_, &note);
        const int code =
            pqb_transact(conn_, lent, call, &once, limit.max_tries, limit.backoff_ms, nullptr);
        if (note.owner != nullptr)
            note.owner->transactions_note_ = outer;
        else
            pqb_batch_free(lent);
        relay.pass_on();
        return status(code);
    }

#if PQB_EXCEPTIONS_
    void run(batch &work)
    {
        detail::require(try_run(work), work);
    }
    void run(batch &work, retries limit)
    {
        detail::require(try_run(work, limit), work);
    }
    void wait(batch &work)
    {
        detail::require(try_wait(work), work);
    }
    template <typename Body> void transact(batch &work, Body &&body, retries limit = {})
    {
        detail::require(try_transact(work, body, limit), work);
    }
#endif

  protected:
    explicit session(pqb_conn *handle) noexcept : conn_(handle)
    {
    }
    ~session() = default;
    pqb_conn *exchange(pqb_conn *handle) noexcept
    {
        return std::exchange(conn_, handle);
    }

  private:
    pqb_conn *conn_;
};

/** Owns a pqb_conn. A failure to connect shows at the first run. */
class connection : public session
{
  public:
    /** Connects, and owns the PGconn too. */
    explicit connection(const char *conninfo) noexcept
        : connection(conninfo != nullptr ? PQconnectdb(conninfo) : nullptr, true)
    {
    }

    /** The PGconn stays the caller's. */
    static connection attach(PGconn *pg) noexcept { return {pg, false}; }

    connection(connection &&other) noexcept
        : session(other.exchange(nullptr)), pg_(std::exchange(other.pg_, nullptr)),
          owns_pg_(other.owns_pg_)
    {
    }
    connection &operator=(connection &&other) noexcept
    {
        connection old(std::move(other));
        old.exchange(exchange(old.get()));
        std::swap(pg_, old.pg_);
        std::swap(owns_pg_, old.owns_pg_);
        return *this;
    }
    ~connection()
    {
        pqb_detach(get());
        if (owns_pg_)
            PQfinish(pg_);
    }

    PGconn *pg() const noexcept { return pg_; }

  private:
    connection(PGconn *pg, bool owns_pg) noexcept
        : session(pqb_attach(pg)), pg_(pg), owns_pg_(owns_pg)
    {
    }

    PGconn *pg_;
    bool owns_pg_;
};

/* ---- Streams ---- */

namespace detail
{
struct no_report {
    void operator()(std::uint64_t, const results &, statement) const noexcept {}
};
} // namespace detail

/**
 * Owns a pqb_stream, and calls report(position, results, statement) for each statement. If that
 * throws, the stream is cancelled, no more is reported, and the call in hand throws it on. The
 * connection must outlast the stream. It cannot be moved, since the library points at it.
 */
template <typename Report = detail::no_report> class stream
{
  public:
    stream(session &conn, unsigned flags, Report report = {})
        : report_(std::move(report)), conn_(conn.get()), stream_(pqb_stream_new(conn_, flags))
    {
        if constexpr (!std::is_same_v<Report, detail::no_report>)
            pqb_stream_on_report(stream_, on_report, this);
    }
    stream(const stream &) = delete;
    stream &operator=(const stream &) = delete;
    ~stream() { pqb_stream_free(stream_); }

    pqb_stream *get() const noexcept { return stream_; }
    const char *error_message() const noexcept { return pqb_stream_error_message(stream_); }
    std::uint64_t resume_at(std::uint64_t *unknown = nullptr) const noexcept
    {
        return pqb_stream_resume_at(stream_, unknown);
    }

    /** Where to add, until the next call on the stream. An add is false once it has stopped. */
    builder &next() &
    {
        filling_.exchange(nullptr);
        filling_.exchange(pqb_stream_next(stream_));
        relay_.pass_on();
        return filling_;
    }

    /** For an event loop: makes progress, and tells whether next would return at once. */
    bool ready()
    {
        filling_.exchange(nullptr);
        const bool is_ready = pqb_stream_ready(stream_);
        relay_.pass_on();
        return is_ready;
    }

    /** A failure shows at the next add, and at the finish. */
    void flush() { (void)seal_with(pqb_stream_flush); }
    status try_finish() { return seal_with(pqb_stream_finish); }

#if PQB_EXCEPTIONS_
    void finish()
    {
        if (const status verdict = try_finish(); !verdict)
            throw error(verdict.code(), error_message());
    }
#endif

  private:
    status seal_with(int (*call)(pqb_stream *))
    {
        filling_.exchange(nullptr);
        const int code = call(stream_);
        relay_.pass_on();
        return status(code);
    }

    static void on_report(void *data, std::uint64_t position, pqb_batch *handle,
                          std::size_t i) noexcept
    {
        stream &self = *static_cast<stream *>(data);
        const detail::lent_batch lent(handle);
        const results &done = lent;

        if (self.is_reporting_ &&
            !self.relay_.guard([&] { self.report_(position, done, statement(i)); })) {
            self.is_reporting_ = false;
            pqb_cancel(self.conn_);
        }
    }

    Report report_;
    pqb_conn *conn_;
    pqb_stream *stream_;
    detail::lent_batch filling_{nullptr};
    detail::relay relay_;
    bool is_reporting_ = true;
};

/* ---- Pools ---- */

/** A pool's connection, which it gives back. It may outlast the pool. */
class loan : public session
{
  public:
    loan(loan &&other) noexcept : session(other.exchange(nullptr)), pool_(other.pool_) {}
    loan &operator=(loan &&other) noexcept
    {
        loan old(std::move(other));
        old.exchange(exchange(old.get()));
        std::swap(pool_, old.pool_);
        return *this;
    }
    ~loan()
    {
        if (get() != nullptr)
            pqb_pool_give_back(pool_, get());
    }

  private:
    friend class pool;
    loan(pqb_pool *from, pqb_conn *handle) noexcept : session(handle), pool_(from) {}

    pqb_pool *pool_;
};

/** Owns a pqb_pool. Any number of threads may run and borrow at once. */
class pool
{
  public:
    pool(const char *conninfo, int connections) noexcept
        : pool_(pqb_pool_new(conninfo, connections))
    {
    }
    pool(pool &&other) noexcept
        : pool_(std::exchange(other.pool_, nullptr)), orphans_(other.orphans_.exchange(nullptr))
    {
    }
    pool &operator=(pool &&other) noexcept
    {
        pool old(std::move(other));
        std::swap(pool_, old.pool_);
        old.orphans_ = orphans_.exchange(old.orphans_);
        return *this;
    }
    ~pool()
    {
        const std::unique_ptr<batch::note *> orphans(orphans_);
        pqb_pool_free(pool_);
        for (const batch::note *left = orphans ? *orphans : nullptr; left != nullptr;)
            batch::free_orphan(std::exchange(left, left->next_orphan));
    }

    pqb_pool *get() const noexcept { return pool_; }

    status set_option(pqb_pool_option option, std::int64_t value) noexcept
    {
        return status(pqb_pool_set_option(pool_, option, value));
    }
    std::int64_t counter(pqb_pool_counter_id which) const noexcept
    {
        return pqb_pool_counter(pool_, which);
    }

    /** hook(pg, conn, builder) sets up each new connection, and returns false to fail it. */
    template <typename Hook> status on_setup(Hook &&hook) noexcept
    {
        const auto call = [](void *data, PGconn *pg, pqb_conn *conn, pqb_batch *handle) noexcept {
            detail::lent_batch lent(handle);
            return detail::hook_at<Hook>(data)(pg, conn, static_cast<builder &>(lent)) ? 0 : -1;
        };
        return status(pqb_pool_on_setup(
            pool_, call, detail::hook_data<Hook, bool, PGconn *, pqb_conn *, builder &>(hook)));
    }

    /** hook(char *buffer, size_t capacity) writes a terminated password, or returns false. */
    template <typename Hook> status on_password(Hook &&hook) noexcept
    {
        const auto call = [](void *data, char *buffer, std::size_t capacity) noexcept {
            return detail::hook_at<Hook>(data)(buffer, capacity) ? 0 : -1;
        };
        return status(pqb_pool_on_password(
            pool_, call, detail::hook_data<Hook, bool, char *, std::size_t>(hook)));
    }

    status try_run(batch &work) noexcept { return status(pqb_pool_run(pool_, work.get())); }
    status try_run(batch &work, retries limit) noexcept
    {
        return status(
            pqb_pool_run_retrying(pool_, work.get(), limit.max_tries, limit.backoff_ms, nullptr));
    }
    status cancel(const batch &work) noexcept { return status(pqb_pool_cancel(pool_, work.get())); }
    status reconnect() noexcept { return status(pqb_pool_reconnect(pool_)); }
    status drain(int limit_ms) noexcept { return status(pqb_pool_drain(pool_, limit_ms)); }

    /**
     * For an event loop, under the rules of a connection's seal and next_done. Only the loop's
     * thread may move or destroy a submitted batch. One that is destroyed still runs, and is freed
     * by the next_done that would have returned it, or else with the pool.
     */
    status submit(batch &work) noexcept
    {
        if (!work.leave_note() || !make_orphans())
            return status(PQB_E_MEMORY);
        /* Once it is queued, the loop's thread may get the batch and destroy it. */
        batch::note **const before = std::exchange(work.pools_orphans_, orphans_);
        const status verdict(pqb_pool_submit(pool_, work.get()));
        if (!verdict)
            work.pools_orphans_ = before;
        return verdict;
    }
    std::size_t watch(int *sockets, short *events, std::size_t capacity) noexcept
    {
        return pqb_pool_watch(pool_, sockets, events, capacity);
    }
    int timeout_ms() noexcept { return pqb_pool_timeout_ms(pool_); }
    status process() noexcept { return status(pqb_pool_process(pool_)); }
    batch *next_done() noexcept
    {
        while (pqb_batch *const done = pqb_pool_next_done(pool_)) {
            const auto *const note = static_cast<const batch::note *>(pqb_batch_data(done));
            if (note->owner != nullptr)
                return note->owner;
            batch::free_orphan(note);
        }
        return nullptr;
    }

    /** Waits for up to limit_ms; 0 means no limit. A failure gives an empty loan. */
    loan borrow(int limit_ms, status &verdict) { return take(limit_ms, &verdict); }

#if PQB_EXCEPTIONS_
    void run(batch &work)
    {
        detail::require(try_run(work), work);
    }
    void run(batch &work, retries limit)
    {
        detail::require(try_run(work, limit), work);
    }
    loan borrow(int limit_ms)
    {
        return take(limit_ms, nullptr);
    }
#endif

  private:
    loan take(int limit_ms, status *verdict)
    {
        pqb_conn *conn = nullptr;
        const int code = pqb_pool_borrow(pool_, limit_ms, &conn, nullptr);
        if (code != PQB_OK)
            detail::fail(verdict, code, [&] {
                char why[512];
                pqb_pool_error_message(pool_, why, sizeof why);
                return std::string(pqb_strerror(code)) + (*why != '\0' ? ": " : "") + why;
            });
        return {pool_, conn};
    }

    /* Several threads may make the first submit at once. */
    bool make_orphans() noexcept
    {
        batch::note **none = nullptr;
        batch::note **const head = orphans_ == none ? new (std::nothrow) batch::note *() : nullptr;
        if (head != nullptr && !orphans_.compare_exchange_strong(none, head))
            delete head;
        return orphans_ != nullptr;
    }

    pqb_pool *pool_;
    /* Batches point at the head of this list, so it must not move with the pool. */
    std::atomic<batch::note **> orphans_{nullptr};
};

} // namespace PQB_MODE_
} // namespace pqb

#undef PQB_EXCEPTIONS_
#undef PQB_MODE_

#endif
