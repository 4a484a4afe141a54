# frozen_string_literal: true

source "https://rubygems.org"

gemspec

gem "activesupport"
gem "async"
gem "ffi", "~> 1.15"
gem "fiddle"
gem "minitest"
gem "puma"
gem "rake", "~> 13.0"
gem "rbs"
gem "rspec", "~> 3.12"
gem "rubocop", "~> 1.39"
