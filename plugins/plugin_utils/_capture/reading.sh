# The functions that print a machine's files. They need a POSIX shell, cat, dd and sed, and write nothing.
# The controller sets $mark and $root first. Each record is a line that starts with $mark.

exec 2>/dev/null
# Patterns are expanded, and never split at their spaces.
blanks=$(printf " \t")
IFS=

say() { printf "\n%s %s %s\n" "$mark" "$1" "$2"; }
# Sets $place to the path of $1 without the root, and without a link in its folders.
locate() {
    cd -P "${1%/*}/" || return
    place=${PWD%/}/${1##*/}
    place=${place#"$root"}
}
# Prints the files that match the patterns, each through the command in $1.
# A file is "closed" to this user by its permissions, or else "refused" by the kernel.
filtered() {
    filter=$1
    shift
    for pattern; do
        say looked "file $pattern"
        for path in "$root"$pattern; do
            [ -f "$path" ] && locate "$path" || continue
            [ -r "$path" ] || { say closed "$place"; continue; }
            say file "$place"
            $filter <"$path" || say refused "$place"
        done
    done
}
# Prints a file. Each CPU and IRQ has several of one line, which the shell reads itself, to spare a process for each.
# Others are left to cat: a shell reads byte by byte, and a sysctl gives only the first byte that way.
content() {
    case $place in /proc/irq/* | /sys/devices/system/cpu/*)
        read -r text && ! read -r more && [ ! "$more" ] && printf "%s\n" "$text" && return ;;
    esac
    cat <"$path"
}
files() { filtered content "$@"; }
# The lines stay, empty, so that the others keep their numbers.
without_keys() { sed -e "s/^[^=]*_key[^_a-z].*//" -e "s/^[^=]*secret.*//"; }
# Prints the folder in $path, and the link that leads to it.
folder() {
    locate "$path" || return
    cd -P "$path" || { say folder "$place"; say closed "$place"; return; }
    say folder "${PWD#"$root"}"
    [ -r . ] || say closed "${PWD#"$root"}"
    [ ! -h "$path" ] || say link "$place -> ${PWD#"$root"}"
}
# Prints the folders that match the patterns.
folders() {
    for pattern; do
        say looked "folder $pattern"
        for path in "$root"$pattern; do
            [ -d "$path" ] && folder
        done
    done
}
# Prints whatever matches the patterns, without its content.
names() {
    for pattern; do
        say looked "name $pattern"
        for path in "$root"$pattern; do
            if [ -d "$path" ]; then
                folder
            elif [ -e "$path" ] || [ -h "$path" ]; then
                locate "$path" && say name "$place"
                [ -h "$path" ] && case $(readlink "$path") in */dev/null) say link "$place -> /dev/null" ;; esac
            fi
        done
    done
}
