# shellcheck shell=bash
# Builds and runs programs against an installed library, in a copy of examples/. Needs common.sh,
# and a server in SERVER_DSN.

# shellcheck disable=SC2034  # for the script that sources this
CONSUMER_PACKAGES=(cmake g++ meson pkg-config python3)
STRICT=(-Wall -Wextra -Wpedantic -Werror)

# expect_output PATTERN COMMAND...: the command is given the connection string last.
expect_output() {
    local output
    output=$("${@:2}" "$SERVER_DSN") || die "${*:2} failed"
    grep -qE "$1" <<<"$output" || die "${*:2} printed: $output"
}

# It fails by itself unless its three ways of counting agree.
check_wordcount() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs libpqbatch)
    cc wordcount.c -o counter "${flags[@]}"
    echo 'to be or not to be' >words.txt
    expect_output ': 6 words' ./counter words.txt
}

needs_shared_library() {
    [[ $(readelf -d "$1") == *'[libpqbatch.so.1]'* ]]
}

check_consumers() {
    local shared static program
    read -ra shared < <(pkg-config --cflags --libs libpqbatch)
    read -ra static < <(pkg-config --cflags --libs --static libpqbatch)

    cc -std=c99 "${STRICT[@]}" consumers/sum.c -o c99 "${shared[@]}"
    cc -std=c99 "${STRICT[@]}" consumers/sum.c -o static "${static[@]/#-lpqbatch/-l:libpqbatch.a}"
    c++ -std=c++17 "${STRICT[@]}" consumers/sum.cpp -o c++17 "${shared[@]}"
    needs_shared_library c99 || die "the shared link took the static library"
    ! needs_shared_library static || die "the static link took the shared library"
    quietly cmake -S consumers -B by-cmake
    quietly cmake --build by-cmake
    quietly meson setup by-meson consumers
    quietly meson compile -C by-meson

    for program in c99 static c++17 by-cmake/sum-c by-cmake/sum-cpp by-meson/sum-c; do
        expect_output '^5050$' "./$program"
    done
    expect_output '^5050$' python3 consumers/sum.py
}
