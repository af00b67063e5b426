"""The engine that grows and walks decision trees, for single trees and forests alike."""
