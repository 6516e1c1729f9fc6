# frozen_string_literal: true

# Loads ringprof_boot.rb when its path has a blank, which RUBYOPT can't express. RUBYOPT then requires
# rbconfig, and RUBYLIB puts this folder first, so Ruby finds this file. A Ruby that has lost RUBYLIB
# just loads the real rbconfig, which is harmless.
folder = File.realpath(File.dirname(__FILE__))
$LOAD_PATH.delete_if { |entry| File.identical?(entry, folder) }
require 'rbconfig'
require File.join(File.dirname(folder), 'ringprof_boot.rb')
