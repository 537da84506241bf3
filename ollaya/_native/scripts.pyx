# cython: boundscheck=False, wraparound=False
"""The router's passes over characters: letters by script, and words."""

from libc.string cimport memset

cdef enum:
    LATIN = 0
    OTHER = 1
    MAX_SCRIPTS = 32
    PLANE = 0x10000

BLOCKS = {
    "latin": [(0x0000, 0x02AF), (0x1E00, 0x1EFF), (0xFF21, 0xFF3A), (0xFF41, 0xFF5A)],
    "other": [],
    "greek": [(0x0370, 0x03FF), (0x1F00, 0x1FFF)],
    "cyrillic": [(0x0400, 0x052F), (0x2DE0, 0x2DFF), (0xA640, 0xA69F)],
    "armenian": [(0x0530, 0x058F)],
    "hebrew": [(0x0590, 0x05FF)],
    "arabic": [(0x0600, 0x06FF), (0x0750, 0x077F), (0x08A0, 0x08FF), (0xFB50, 0xFDFF), (0xFE70, 0xFEFF)],
    "devanagari": [(0x0900, 0x097F), (0xA8E0, 0xA8FF)],
    "bengali": [(0x0980, 0x09FF)],
    "gurmukhi": [(0x0A00, 0x0A7F)],
    "gujarati": [(0x0A80, 0x0AFF)],
    "oriya": [(0x0B00, 0x0B7F)],
    "tamil": [(0x0B80, 0x0BFF)],
    "telugu": [(0x0C00, 0x0C7F)],
    "kannada": [(0x0C80, 0x0CFF)],
    "malayalam": [(0x0D00, 0x0D7F)],
    "sinhala": [(0x0D80, 0x0DFF)],
    "thai": [(0x0E00, 0x0E7F)],
    "lao": [(0x0E80, 0x0EFF)],
    "tibetan": [(0x0F00, 0x0FFF)],
    "myanmar": [(0x1000, 0x109F)],
    "georgian": [(0x10A0, 0x10FF)],
    "ethiopic": [(0x1200, 0x137F)],
    "khmer": [(0x1780, 0x17FF)],
    "hangul": [(0x1100, 0x11FF), (0x3130, 0x318F), (0xAC00, 0xD7AF)],
    "kana": [(0x3040, 0x30FF), (0x31F0, 0x31FF)],
    "han": [(0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF)],
}
ACCENTED = "ßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿāăąćčďđēęěğģīıķļłńņňőœřśşšţťūůűźżžșțə"

cdef tuple names = tuple(BLOCKS)
cdef unsigned char script_of[PLANE]
cdef unsigned char is_accented[PLANE]


cdef int fill_tables() except -1:
    cdef Py_UCS4 letter
    cdef Py_ssize_t script, first, last
    assert len(names) <= MAX_SCRIPTS
    memset(script_of, OTHER, PLANE)
    for script, blocks in enumerate(BLOCKS.values()):
        for first, last in blocks:
            memset(&script_of[first], script, last - first + 1)
    for letter in ACCENTED + "".join([c.upper() for c in ACCENTED if c not in "ßı"]):  # those two become SS and I
        is_accented[letter] = True
    return 0


fill_tables()


def count_letters(str text not None):
    """(Latin letters, {script: letters} of the rest in order of appearance, accented letters, whether the rest
    spell a word).

    A word here is two or more letters of one script, the first no capital: that leaves out symbols and names.
    """
    cdef Py_ssize_t counts[MAX_SCRIPTS]
    cdef Py_ssize_t accented = 0
    cdef int script, run = LATIN  # `run` is the script of the word being read
    cdef bint capitalised = False, has_word = False
    cdef Py_UCS4 c
    cdef unsigned int code
    cdef list seen = []
    memset(counts, 0, sizeof(counts))
    for c in text:
        code = <unsigned int>c
        script = script_of[code] if code < PLANE else <unsigned char>OTHER
        if not c.isalpha():
            if not (0x300 <= code < 0x370 or (script == run and script != OTHER)):  # marks stay in their word
                run = LATIN
            continue
        if script == LATIN:
            accented += is_accented[code]
        elif script != run:
            capitalised = c.isupper()
            if counts[script] == 0:
                seen.append(script)
        elif not capitalised:
            has_word = True
        counts[script] += 1
        run = script
    others = {}
    for script in seen:
        others[names[script]] = counts[script]
    return counts[LATIN], others, accented, has_word


cdef inline bint in_name(Py_UCS4 c) noexcept:
    return c.isalnum() or c == "_" or c == "-"


def words(str text not None):
    """The runs of letters, but for those of host names, addresses and versions: whatever `.` or `@` joins."""
    cdef Py_ssize_t size = len(text), start = 0, stop
    cdef bint joined
    cdef list found = []
    while start < size:
        stop, joined = start, False
        while stop < size:
            if text[stop] in ".@" and stop + 1 < size and in_name(text[stop + 1]):
                joined = True
            elif not in_name(text[stop]):
                break
            stop += 1
        if not joined:
            add_runs(found, text, start, stop)
        start = stop + 1
    return found


cdef int add_runs(list found, str text, Py_ssize_t start, Py_ssize_t stop) except -1:
    cdef Py_ssize_t i
    cdef Py_UCS4 c
    for i in range(start, stop + 1):
        c = text[i] if i < stop else <Py_UCS4>0
        if not c.isalpha():
            if i > start:
                found.append(text[start:i])
            start = i + 1
    return 0
