package roam

var HasCompany = hasCompany
