//! The contents of the sections that hold DWARF.

use crate::Module;

impl Module {
    /// The bytes that an assembler would make of the section `name`, such as `.debug_info`, if every symbol were at
    /// address 0. That is right for a reference to another section, and loses only the addresses of code and data.
    pub fn section_bytes(&self, name: &str) -> Vec<u8> {
        let (mut bytes, mut width) = (Vec::new(), 0);
        let texts = self.sections.iter().filter(|section| section.name == name).map(|section| &section.contents.0);
        for word in texts.flat_map(|text| text.split([' ', '\n', ','])).filter(|word| !word.is_empty()) {
            match word {
                ".b8" => width = 1,
                ".b16" => width = 2,
                ".b32" => width = 4,
                ".b64" => width = 8,
                label if label.ends_with(':') => {}
                _ => bytes
                    .extend(&word.split('+').filter_map(integer).fold(0, i128::wrapping_add).to_le_bytes()[..width]),
            }
        }
        bytes
    }
}

fn integer(word: &str) -> Option<i128> {
    word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| i128::from_str_radix(digits, 16)).ok()
}
